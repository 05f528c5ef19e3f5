"""Libraries that fill a dataclass, or a function's parameters, from the command line."""

from trainlint import syntax
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.declared_options import option_name
from trainlint.interpreter.evaluation.containers import listed
from trainlint.interpreter.evaluation.fields import overridable, parsed_settings
from trainlint.interpreter.evaluation.machine import Activation, Machine
from trainlint.interpreter.values import Api, Call, Class, Constant, Function, Instance, Tuple, Unknown, Value

# Each makes the dataclass, or calls the function, that is its first parameter, of this name.
_PARSERS = {
    **dict.fromkeys(("draccus.parse", "pyrallis.parse", "simple_parsing.parse"), "config_class"),
    **dict.fromkeys(("jsonargparse.CLI", "jsonargparse.auto_cli"), "components"),
    "fire.Fire": "component",
    "typer.run": "function",
    "tyro.cli": "f",
}
# As a parameter's default, each stands for the `default` that it is given first.
_DECLARATIONS = ("typer.Argument", "typer.Option")
# Each is made with several dataclasses, and its methods give a tuple of their instances.
_TUPLE_PARSERS = frozenset({"HfArgumentParser", "TrlParser"})
_TUPLE_METHODS = frozenset(
    {
        "parse_args_and_config",
        "parse_args_into_dataclasses",
        "parse_dict",
        "parse_json_file",
        "parse_yaml_file",
    }
)


def parse_command_line(machine: Machine, call: Call) -> Value | None:
    """The result of `call`, if it is one of a known parser."""
    if Python.DECLARES_OPTION in call.roles:
        _note_option(machine, call)
    if call.api in _PARSERS:
        parsed = _parsed(machine, call, _first_argument(call, _PARSERS[call.api]))
        leaves_rest = call.keywords.get("return_unknown_args")  # tyro's
        if parsed is None or leaves_rest is None or (type(leaves_rest) is Constant and not leaves_rest.value):
            return parsed
        return machine.derive(Tuple([parsed, machine.unknown(call.syntax)]), call.syntax)
    if call.method in _TUPLE_METHODS and type(call.receiver) is Call:
        return _parsed_tuple(machine, call.receiver, call.syntax)
    return None


def _note_option(machine: Machine, declaration: Call) -> None:
    usual, choices = declaration.argument("default"), declaration.keywords.get("choices")
    if is_none(usual) and choices:
        usual = next(iter(listed(machine, choices) or ()), None)
    if usual and (name := option_name(declaration)):
        machine.usual_options[name] = usual


def _first_argument(call: Call, name: str) -> Value | None:
    return call.arguments[0] if call.arguments else call.keywords.get(name)


def _parsed(machine: Machine, call: Call, target: Value | None) -> Value | None:
    at = call.syntax
    if type(target) is Class and target.has_fields:
        default = call.keywords.get("default")
        is_given = type(default) is Instance
        return overridable(machine, default, at) if is_given else parsed_settings(machine, target, at)
    if target and (function := function_inside(target)):
        return machine.call(target, [], parsed_arguments(machine, function), at)
    return None


def _parsed_tuple(machine: Machine, parser: Call, at: syntax.Syntax) -> Tuple | None:
    given = _first_argument(parser, "dataclass_types")
    if given is None or (parser.api or "").rpartition(".")[2] not in _TUPLE_PARSERS:
        return None
    classes = [given] if type(given) in (Api, Class) else listed(machine, given) or []
    made = [_settings_of(machine, of, at) for of in classes]
    return machine.derive(Tuple([*made, machine.unknown(at)]), at) if made else None  # then what is left over


def function_inside(value: Value) -> Function | None:
    """The plain function that `value` is, or that it wraps."""
    while type(value) is Call and value.wrapped:
        value = value.wrapped
    return value if type(value) is Function and value.owner is None else None


def parsed_arguments(machine: Machine, function: Function) -> dict[str, Value]:
    """What a command-line library passes to `function`."""
    arguments = assumed_arguments(machine, function, 0)
    for parameter in function.definition.parameters:
        default = function.defaults.get(parameter.name)
        if type(default) is Instance:
            arguments[parameter.name] = overridable(machine, default, parameter)
        elif default is None and parameter.name in arguments:
            annotation = annotation_of(machine, function, parameter)
            if type(annotation) is Class and annotation.has_fields:
                arguments[parameter.name] = parsed_settings(machine, annotation, parameter)
    return arguments


def assumed_arguments(machine: Machine, function: Function, skipped: int) -> dict[str, Value]:
    """An unknown value for each named parameter of `function` after the first `skipped`."""
    arguments: dict[str, Value] = {}
    for parameter in function.definition.parameters[skipped:]:
        if parameter.passing in ("position", "keyword"):
            value = _unknown_of(machine, annotation_of(machine, function, parameter), parameter)
            value.default = default = function.defaults.get(parameter.name)
            if type(default) is Call and default.api in _DECLARATIONS:
                value.default = _first_argument(default, "default")
            arguments[parameter.name] = value
    return arguments


def annotation_of(machine: Machine, function: Function, parameter: syntax.Parameter) -> Value | None:
    if parameter.annotation is None:
        return None
    around, machine.activation = machine.activation, Activation(function.namespace)
    annotation = machine.evaluate(parameter.annotation)
    machine.activation = around
    return annotation


def _settings_of(machine: Machine, of: Value, at: syntax.Syntax) -> Value:
    is_plain = type(of) is Class and of.has_fields and not of.foreign_bases
    return (
        parsed_settings(machine, of, at) if is_plain and type(of) is Class else _unknown_of(machine, of, at)
    )


def _unknown_of(machine: Machine, of: Value | None, at: syntax.Syntax) -> Unknown:
    """An unknown object, which has the kind of the class `of`."""
    value = machine.derive(Unknown(), at)
    value.annotated = of.row.returns if type(of) is Api else of.kind if type(of) is Class else None
    return value

"""Built-ins and standard library functions that the interpreter evaluates itself, such as `getattr`."""

from collections.abc import Callable

from trainlint import syntax
from trainlint.frameworks.roles import Is
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.evaluation.attributes import (
    call_special,
    class_member,
    forget_settings,
    get_attribute,
    override_attributes,
    override_variables,
    set_attribute,
)
from trainlint.interpreter.evaluation.containers import (
    add_all,
    any_item,
    containers_in,
    listed,
    make_dict,
    make_list,
)
from trainlint.interpreter.evaluation.dispatch import own_iterator
from trainlint.interpreter.evaluation.expressions import apply
from trainlint.interpreter.evaluation.fields import field_values, replaced
from trainlint.interpreter.evaluation.imports import module_named
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.evaluation.names import look_up
from trainlint.interpreter.evaluation.open_lookups import registered_as
from trainlint.interpreter.evaluation.reflection import member_by_name
from trainlint.interpreter.evaluation.spelling import by_usual_name, spelled
from trainlint.interpreter.kinds import SETTINGS_CLASSES
from trainlint.interpreter.values import (
    Api,
    Call,
    Class,
    Constant,
    Container,
    Function,
    Generator,
    Instance,
    Operation,
    Partial,
    Slice,
    Super,
    Tuple,
    Unknown,
    Value,
)

Handler = Callable[[Machine, Call], Value | None]  # on None, the call stands for its own result

BUILTINS: dict[str, Handler] = {}

_PLAIN = frozenset({Api, Class, Constant, Function, Unknown})


def _handles(names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        BUILTINS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


@_handles("builtins.super")
def _super(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [Class() as after, receiver]:
            return Super(options(receiver)[0], after)
    namespace = machine.activation.namespace
    function = namespace.function
    if function and function.owner and function.definition.parameters:
        first = machine.read(namespace.variables, function.definition.parameters[0].name)
        return Super(first, function.owner) if first else None
    return None


@_handles("builtins.getattr")
def _getattr(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [base, name, *default] if found := member_by_name(machine, base, name, call.syntax):
            return machine.any_of([found, *default])
    return None


@_handles("importlib.import_module")
def _import_module(machine: Machine, call: Call) -> Value | None:
    given = call.arguments[1] if len(call.arguments) > 1 else call.keywords.get("package")
    package = spelled(machine, given) if given else None
    # `__name__` and `__package__` stand for the current file, which is where a relative name starts anyway.
    is_named = type(package) is Constant and package.syntax is not Constant.syntax
    prefix = str(package.value) if is_named and type(package) is Constant else ""

    def find(name: str) -> Value | None:
        return module_named(machine, prefix + name if name.startswith(".") else name)

    return by_usual_name(machine, call.arguments[0], find) if call.arguments else None


@_handles("builtins.__import__")
def _import(machine: Machine, call: Call) -> Value | None:
    """Without a `fromlist` it gives the outermost package."""
    is_whole = "fromlist" in call.keywords or len(call.arguments) > 3

    def find(name: str) -> Value | None:
        return module_named(machine, name if is_whole else name.partition(".")[0])

    return by_usual_name(machine, call.arguments[0], find) if call.arguments else None


@_handles("timm.create_model timm.models.create_model")
def _create_model(machine: Machine, call: Call) -> Value | None:
    """A project adds its own models to timm's registry with `@register_model`."""
    name = call.arguments[0] if call.arguments else call.keywords.get("model_name")
    match registered_as(machine, name) if name else []:
        case [factory]:
            machine.trace.unfollowed_callees.setdefault(call.syntax, []).append(call.callee)
            keywords = {key: value for key, value in call.keywords.items() if key != "model_name"}
            return machine.call(factory, [], keywords, call.syntax)
    return None


@_handles("builtins.setattr")
def _setattr(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [base, Constant(value=str(name)), value]:
            set_attribute(machine, base, name, value, call.syntax)
            return Constant(None)
        case [base, *_]:
            override_attributes(machine, base)
    return None


@_handles("builtins.hasattr")
def _hasattr(machine: Machine, call: Call) -> Value:
    match call.arguments:
        case [Instance() as base, Constant(value=str(name))] if class_member(machine, base.of.mro, name):
            return Constant(True)
    return machine.emit(Operation("hasattr", call.arguments), call.syntax)


@_handles("builtins.isinstance")
def _isinstance(machine: Machine, call: Call) -> Value:
    match call.arguments:
        case [Instance(is_assumed=False) as instance, Class() as wanted]:
            return Constant(wanted in instance.of.mro)
        case [Constant() | Class() | Function() as given, Api(qualified="builtins.str")]:
            answer = Constant(type(given) is Constant and isinstance(given.value, str))
            answer.folded_from = [given]
            return answer
        case [given, wanted] if (is_one := _is_collection(given, wanted)) is not None:
            return Constant(is_one)
    return machine.emit(Operation("isinstance", call.arguments), call.syntax)


def _is_collection(given: Value, wanted: Value) -> bool | None:
    """The answer to `isinstance(given, (list, tuple))` and its like, for a written tuple or an instance."""
    classes = wanted.items if type(wanted) is Tuple else [wanted]
    names = {of.qualified if type(of) is Api else "" for of in classes}
    if not names <= {"builtins.dict", "builtins.list", "builtins.tuple"}:
        return None
    if type(given) is Tuple and type(given.syntax) is syntax.Display:
        return "builtins.tuple" in names
    if type(given) is Instance and not given.is_assumed:
        is_model = given.of.kind is not None and Is.MODEL in given.of.kind.traits
        return False if is_model or not given.of.foreign_bases else None
    return None


@_handles("builtins.len")
def _len(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [Tuple(items=items)]:
            return Constant(len(items))
        case [sized]:
            return call_special(machine, sized, "__len__", [], call.syntax)
    return None


@_handles("builtins.next")
def _next(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [source, *_] if all(isinstance(option, Generator) for option in options(source)):
            item = any_item(machine, source, call.syntax)
            item.key = call
            return item
        case [source, *_]:
            return call_special(machine, source, "__next__", [], call.syntax)
    return None


@_handles("builtins.iter")
def _iter(machine: Machine, call: Call) -> Value | None:
    def plain(loader: Value) -> Value:
        return machine.call(call.callee, [loader], {}, call.syntax)

    return own_iterator(machine, call.subject, call.syntax, plain) if call.subject else None


_COLLECTIONS: dict[str | None, syntax.Collection] = {"builtins.set": "set", "builtins.tuple": "tuple"}


@_handles("builtins.list builtins.set builtins.tuple collections.deque")
def _list(machine: Machine, call: Call) -> Value | None:
    source = call.arguments[0] if call.arguments else None
    items = listed(machine, source) if source else []
    collection = _COLLECTIONS.get(call.api, "list")
    if collection == "tuple" and items is not None:
        return machine.derive(Tuple(list(items)), call.syntax)
    container = make_list(machine, collection, items or [], call.syntax)
    container.bound = call.argument("maxlen")
    if source and items is None:
        if not containers_in(source):
            return None
        container.loose.append(any_item(machine, source, call.syntax))
    return container


@_handles("builtins.dict collections.OrderedDict collections.defaultdict")
def _dict(machine: Machine, call: Call) -> Value:
    container = make_dict(machine, call.keywords, call.syntax, is_open=call.spread)
    match call.arguments:
        case [Class() as factory] if call.api == "collections.defaultdict":  # one stands for all the items
            container.missing = machine.call(factory, [], {}, call.syntax)
            container.loose.append(container.missing)
        case [factory, *_] if call.api == "collections.defaultdict":
            is_list = isinstance(factory, Api) and factory.qualified == "builtins.list"
            container.missing = make_list(machine, "list", [], call.syntax) if is_list else Constant(0)
            container.loose.append(container.missing)
        case [source]:
            add_all(machine, container, source, call.syntax)
    return container


@_handles("collections.Counter")
def _counter(machine: Machine, call: Call) -> Value | None:
    """An empty one is a `defaultdict(int)`."""
    if call.given or call.spread:
        return None
    container = make_dict(machine, {}, call.syntax, is_open=True)
    container.missing = Constant(0)
    return container


@_handles(SETTINGS_CLASSES)
def _settings(machine: Machine, call: Call) -> None:
    given = dict(call.keywords)
    for source in call.arguments[:1]:
        for container in containers_in(source):
            given.update({str(key): value for key, value in container.entries.values.items()})
    for name, value in given.items():
        set_attribute(machine, call, name, value, call.syntax)
    if call.attributes and not (call.spread or call.arguments):
        call.result = call  # all that it holds is known, so it is no unknown code
        if (call.api or "").endswith(("Dict", "Munch")):
            call.entries = machine.derive(Container("dict", call.attributes), call.syntax)


@_handles("builtins.slice")
def _slice(machine: Machine, call: Call) -> Value | None:
    bounds = [None if is_none(bound) else bound for bound in call.arguments]
    if call.spread or not 0 < len(bounds) <= 3:
        return None
    start, stop, step = [None, *bounds, None] if len(bounds) == 1 else [*bounds, None][:3]
    return machine.derive(Slice(start, stop, step), call.syntax)


@_handles("builtins.divmod")
def _divmod(machine: Machine, call: Call) -> Value | None:
    if len(call.arguments) != 2:
        return None
    parts = [apply(machine, symbol, list(call.arguments), call.syntax) for symbol in ("//", "%")]
    return machine.derive(Tuple(parts), call.syntax)


@_handles("functools.partial")
def _partial(machine: Machine, call: Call) -> Value | None:
    if not call.arguments:
        return None
    callee, *arguments = call.arguments
    return machine.derive(Partial(callee, arguments, call.keywords, is_method=False), call.syntax)


@_handles("collections.namedtuple")
def _namedtuple(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [_, Constant(value=str(text))]:
            names = text.replace(",", " ").split()
        case [_, listing] if items := listed(machine, listing):
            names = [str(item.value) for item in items if isinstance(item, Constant)]
        case _:
            return None
    made = machine.stamp(Class(None, machine.memory.new_cells(), [call.callee]), call.syntax)
    made.has_fields, made.fields = True, names
    return made


@_handles("dataclasses.field")
def _field(_: Machine, call: Call) -> Value | None:
    return call.keywords.get("default")


@_handles("dataclasses.replace")
def _replace(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [Instance() as original] if original.of.has_fields:
            return replaced(machine, original, call)
    return None


@_handles("dataclasses.asdict")
def _asdict(machine: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [Instance() as settings] if settings.of.has_fields:  # it copies what is not plain
            known = field_values(machine, settings)
            plain = {name: value for name, value in known.items() if type(value) in _PLAIN}
            entries = {
                name: plain.get(name) or any_item(machine, call, call.syntax) for name in settings.of.fields
            }
            return make_dict(machine, entries, call.syntax, is_open=False)
    return None


@_handles("typing.cast")
def _cast(_: Machine, call: Call) -> Value | None:
    return call.arguments[1] if len(call.arguments) == 2 else None


@_handles("builtins.type")
def _type(_: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [Instance(is_assumed=False) as instance]:
            return instance.of
    return None


@_handles("builtins.eval")
def _eval(machine: Machine, call: Call) -> Value | None:
    """Only for a plain or dotted name, as in `eval(config["model"])(width)`."""

    def find(text: str) -> Value | None:
        first, *others = names = text.split(".")
        if not all(map(str.isidentifier, names)):
            return None
        found = look_up(machine, syntax.Name(call.syntax.file, call.syntax.number, first))
        for name in others:
            found = get_attribute(machine, found, name, call.syntax)
        return found

    return (
        by_usual_name(machine, call.arguments[0], find)
        if len(call.given) == len(call.arguments) == 1
        else None
    )


@_handles("builtins.exec")
def _exec(machine: Machine, call: Call) -> None:
    """At a top level, `exec(open("configurator.py").read())` can set any of the file's variables."""
    namespace = machine.activation.namespace
    if len(call.arguments) == 1 and namespace.variables is namespace.module.variables:
        forget_settings(machine, namespace.module)
    elif len(call.arguments) > 1:
        override_variables(machine, call.arguments[1])


@_handles("builtins.int builtins.float builtins.bool")
def _convert(_: Machine, call: Call) -> Value | None:
    match call.arguments:
        case [Constant(value=int(number) | float(number))] if abs(number) < float("inf"):
            convert = {"builtins.int": int, "builtins.float": float}.get(call.api or "", bool)
            return Constant(convert(number))
    return None

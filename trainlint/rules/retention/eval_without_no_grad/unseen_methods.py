"""Methods such as `model.sample(...)`, where the trace does not show the model's class."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import dotted_names, names_in, parts_of, project_code, syntax
from trainlint.api.flow import search
from trainlint.api.libraries import GRADIENT_MODES, words
from trainlint.api.objects import Maker, maker_of
from trainlint.api.roles import Is
from trainlint.api.trace import Call

# Of CLIP, timm and Transformers. Each runs a part of `forward`, in the caller's gradient mode.
_PARTS_OF_FORWARD = words("encode_image encode_text forward_features get_image_features get_text_features")
_OF_AUTOENCODERS = words("decode encode")  # of Diffusers; other libraries turn gradients off in theirs


def is_unseen_method_of_model(program: Program, call: Call) -> bool:
    """Whether `call` is of a model's method that is neither followed nor described, for its result."""
    return (
        call.receiver is not None
        and bool(call.given)
        and not call.is_discarded
        and maker_of(call) is Maker.METHOD
        and program.is_a(call.receiver, Is.MODEL)
    )


def method_records_layers(program: Program, call: Call) -> bool:
    """Whether each model class that has a method of this name runs layers in it, with gradients left on."""
    kind = program.kind(call.receiver) if call.receiver else None
    if kind and kind.is_a("diffusers.Model"):
        return call.method in _OF_AUTOENCODERS
    if call.method and (classes := _models_by_method(program).get(call.method)):
        return all(_records_layers(program, defined, call.method) for defined in classes)
    return call.method in _PARTS_OF_FORWARD


@remembered
def _models_by_method(program: Program) -> dict[str, list[syntax.Class]]:
    models = (defined for defined in project_code(program, syntax.Class) if "forward" in _methods(defined))
    return grouped((name, defined) for defined in models for name in _methods(defined))


def _methods(defined: syntax.Class) -> dict[str, syntax.Function]:
    return {member.name: member for member in defined.body if isinstance(member, syntax.Function)}


@remembered
def _records_layers(_: Program, defined: syntax.Class, name: str) -> bool:
    methods = _methods(defined)
    run = [methods[found] for found in search([name], lambda one: _own_calls(methods[one]) & methods.keys())]
    if any(method.decorators or names_in(method) & GRADIENT_MODES for method in run):
        return False
    layers = _own_calls(methods["forward"]).union(
        *(_own_calls(methods[helper]) for helper in _own_calls(methods["forward"]) & methods.keys())
    )
    layers = (layers - methods.keys()) | {"forward"}
    return any(_own_calls(method) & layers for method in run)


def _own_calls(method: syntax.Function) -> set[str]:
    """The `name` of each `self.name(...)`, and "forward" for `self(...)`."""
    own = [parameter.name for parameter in method.parameters[:1]]
    callees = (dotted_names(call.callee) for call in parts_of(method, syntax.Call))
    return {[*names, "forward"][1] for names in callees if own and names[:1] == own and len(names) <= 2}

"""Whether the code after a dropped result would also run on that changed copy."""

import re
from dataclasses import replace

from trainlint import syntax
from trainlint.facts.api_names import ASKS_FOR_GRADIENT, GRADIENT_FLAG, HOST_ONLY_METHOD, words
from trainlint.facts.effects.freezing import is_weight
from trainlint.facts.flow.dataflow import direct_uses, inputs, is_stand_in, origins, uses
from trainlint.facts.flow.gradient_way import passes_gradient
from trainlint.facts.libraries import last_name, names_framework_member, package_of
from trainlint.facts.objects.aliases import calls_on, is_or_holds, may_be_same, objects
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Autograd, Data, Effect, Host, Is, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Carried, Constant, Instance, Item, Operation, Value
from trainlint.rules.training.discarded_result.broadcasts import MASKING, may_broadcast
from trainlint.rules.training.discarded_result.discards import IN_PLACE_SWITCHES, Discard
from trainlint.rules.training.discarded_result.tolerance import takes_any_numbers

_LEAF_MEMBERS = frozenset({"grad", GRADIENT_FLAG, "requires_grad_"})  # they behave differently on a copy
_TYPE_NAME = "dtype"  # a keyword and an attribute
_MAKES_INTEGERS = words("arange argmax argmin argsort bool BoolTensor int long LongTensor randint randperm")
_MAKES_FLOATS = words("div exp log sigmoid sqrt tanh")  # even of integers
_KEEPS_NUMBERS = words("contiguous permutation shuffle")
# The result may be the tensor itself, or a view of it.
_MAY_SHARE_NUMBERS = words("""chunk contiguous cpu cuda dropout expand flatten float narrow permute
    reshape split squeeze T t to transpose unbind unsqueeze view view_as""")


def can_stand_in(program: Program, discard: Discard) -> bool:
    """Whether the copy has the form of the original, and nothing later needs the original itself."""
    original, chain = discard.original, _chain(discard.call)
    later = _later_uses(program, discard)
    changing = [each for each in chain if not _keeps_form(program, each)]
    if changing:
        return all(Effect.BATCHES in each.roles for each in changing) and _only_lacks_batches(original, later)
    if any(may_broadcast(program, each, original) for each in chain):
        return False
    if isinstance(discard.code, syntax.Attribute):  # `weight.data`, which is set in place
        tensor = original.base if isinstance(original, Attribute) else original
        later += _later_uses(program, replace(discard, original=tensor))
        return all(_takes_new_values(program, each, chain, later) for each in {original, tensor})
    if _may_be_weight(program, original) or _is_changed_in_place(program, discard, later):
        return False
    if any(_changes_numbers(program, each) for each in chain) and _may_be_overwritten(
        program, original, later
    ):
        return False
    if not _takes_new_values(program, original, chain, later):
        return False
    if any(_may_gain_gradient(program, each, original) for each in chain):
        return False
    first = chain[-1]
    if first.receiver is None and Effect.NEVER_FOR_SHOW not in first.roles and _converts(program, first):
        return False
    if any(Effect.MOVES in each.roles for each in chain) and any(
        _stays_on_host(program, each) for each in later
    ):
        return False
    detaches = any(each.method and Autograd.DETACHES in each.roles for each in chain)
    return not (detaches and _may_be_back_propagated(program, discard, later))


def _takes_new_values(program: Program, original: Value, chain: list[Call], later: list[Node]) -> bool:
    changes = (each for each in chain if _changes_numbers(program, each))
    return not _may_spoil_indices(original, chain, later) and all(
        takes_any_numbers(program, each, original, later) for each in changes
    )


def _chain(call: Call) -> list[Call]:
    """The calls of `x.float().to(device)`, last first."""
    chain = [call]
    while isinstance(before := chain[-1].subject, Call) and before.statement is call.statement:
        chain.append(before)
    return chain


def _later_uses(program: Program, discard: Discard) -> list[Node]:
    """They include those further up in a loop, if the next pass may get the same object."""
    original, call = discard.original, discard.call
    outlives_pass = isinstance(original, Carried) or not set(call.loops) <= set(original.loops)
    return [
        use
        for use in direct_uses(program, original)
        if use.statement is not call.statement
        if use.index > call.index
        or (set(use.loops) & set(call.loops) and (outlives_pass or original not in inputs(use)))
    ]


def _keeps_form(program: Program, call: Call) -> bool:
    if Effect.MOVES in call.roles:
        targets = [each for given in call.arguments for each in options(given)]
        return _TYPE_NAME not in call.keywords and not any(_may_be_type(program, each) for each in targets)
    return Effect.KEEPS_FORM in call.roles


def _changes_numbers(program: Program, call: Call) -> bool:
    if Effect.UPDATES_COPY in call.roles:
        return True
    if call.roles & {Effect.MOVES, Autograd.DETACHES, Data.SHUFFLED}:
        return False
    is_array = program.is_a(call, Is.TENSOR) or call.roles & {Autograd.KEEPS_GRAPH, Host.ARRAY_FUNCTION}
    return bool(is_array) and last_name(call) not in _KEEPS_NUMBERS


def _may_gain_gradient(program: Program, call: Call, original: Value) -> bool:
    """Whether another operand may attach the copy to a graph that the original is not part of."""
    if Autograd.KEEPS_GRAPH not in call.roles or Effect.MOVES in call.roles:
        return False
    operands = [each for each in call.given if each is not call.subject]
    return any(
        _may_be_weight(program, each) or Training.FORWARD in each.roles
        for each in origins(operands[last_name(call) in MASKING :], lambda part: part is not original)
        if each is not original
    )


def _may_be_type(program: Program, target: Value) -> bool:
    """`to` also takes a type, or a tensor whose type it copies."""
    if isinstance(target, Constant) or Host.NAMES_DEVICE in target.roles:
        return False
    name = target.attribute if isinstance(target, Attribute) else target.name or ""
    return names_framework_member(target) or _TYPE_NAME in name or program.is_a(target, Is.TENSOR)


def _only_lacks_batches(dataset: Value, later: list[Node]) -> bool:
    """Whether rows that nothing has batched go straight to a model, which needs batches."""
    made_from = list(origins([dataset], lambda each: not isinstance(each, Call) or each.receiver is not None))
    return (
        not any(Effect.BATCHES in each.roles or maker_of(each) in Maker.UNKNOWN for each in made_from)
        and bool(later)
        and all(use.roles & {Training.FITS, Training.PREDICT} for use in later)
    )


def _may_be_weight(program: Program, value: Value) -> bool:
    """An optimizer goes on updating the original, and a copy gets no gradient of its own."""
    return any(
        is_weight(each)
        or (isinstance(each, Call) and (GRADIENT_FLAG in each.keywords or Training.FREEZES in each.roles))
        or (each.attributes is not None and GRADIENT_FLAG in each.attributes.values)
        for each in objects(value)
    ) or any(
        isinstance(use, Attribute) and use.attribute in _LEAF_MEMBERS for use in direct_uses(program, value)
    )


def _is_changed_in_place(program: Program, discard: Discard, later: list[Node]) -> bool:
    """Autograd may have saved the copy, which must then stay as it is."""
    original = discard.original
    if program.kind(original) and not program.is_a(original, Is.AUTOGRAD_TENSOR):
        return False
    for use in later:
        if isinstance(use, Call):
            layers = [each for each in objects(use.receiver or use) if isinstance(each, Call)]
            has_switch = any(
                not each.keywords.keys().isdisjoint(IN_PLACE_SWITCHES) for each in (use, *layers)
            )
            if has_switch or (use.receiver is original and re.fullmatch(r"[a-z]\w*_", use.method or "")):
                return True
        elif (
            isinstance(use, Operation)
            and isinstance(use.syntax, syntax.Augment)
            and use.operands[0] is original
        ):
            return True
    return Autograd.KEEPS_GRAPH in discard.call.roles and any(
        each.sort == "item" and each.owner is original and each.index > discard.call.index
        for each in program.events(Write, discard.call.frame)
    )


def _may_be_overwritten(program: Program, original: Value, later: list[Node]) -> bool:
    """Whether a model's output, or a view of it, reaches an operation or a layer that works in place."""
    sources = origins([original], lambda each: passes_gradient(program, each))
    if not any(Training.FORWARD in each.roles or is_weight(each) for each in sources):
        return False

    def is_view(node: Node) -> bool:
        return is_stand_in(node) or isinstance(node, Item) or last_name(node) in _MAY_SHARE_NUMBERS

    views = [each for each in later if isinstance(each, Value) and is_view(each)]
    reached = {*later, *(use for each in views for use in uses(program, each, is_view))}
    shared = {original, *filter(is_view, reached)}

    def overwrites(use: Node) -> bool:
        if not isinstance(use, Call):
            return (
                isinstance(use, Operation)
                and isinstance(use.syntax, syntax.Augment)
                and use.operands[0] in shared
            )
        layers = all_layers(program, use.receiver) if use.receiver and use.receiver not in shared else []
        return (use.subject in shared and bool(re.fullmatch(r"[a-z]\w*_", last_name(use)))) or any(
            _is_switched_to_in_place(each) for each in (use, *layers) if isinstance(each, Call)
        )

    written = (each.owner for each in program.events(Write, original.frame) if each.sort == "item")
    return any(map(overwrites, reached)) or not shared.isdisjoint(written)


def _is_switched_to_in_place(call: Call) -> bool:
    """The switch may be given by position, as in `ReLU(True)`."""
    return not call.keywords.keys().isdisjoint(IN_PLACE_SWITCHES) or any(
        isinstance(each, Constant) and each.value is True for each in call.arguments
    )


def _may_spoil_indices(original: Value, chain: list[Call], later: list[Node]) -> bool:
    """Arithmetic may turn integers into floats, which can be neither labels nor keys."""
    keeps_integers = all(
        Effect.MOVES in call.roles
        or Host.ARRAY_FUNCTION in call.roles
        or Autograd.DETACHES in call.roles
        or last_name(call) in MASKING
        or (
            call.given
            and last_name(call) not in _MAKES_FLOATS
            and all(isinstance(each, Constant) and isinstance(each.value, int) for each in call.given)
        )
        for call in chain
    )
    if not keeps_integers and any(last_name(each) in _MAKES_INTEGERS for each in objects(original)):
        return True
    return not keeps_integers and any(
        (isinstance(use, Item) and use.key is original)
        or (isinstance(use, Call) and use.argument("target") is original)
        for use in later
    )


def _converts(program: Program, function: Call) -> bool:
    """Whether a function may give its own kind of array for a list, or for another library's array."""
    if program.is_a(function, Is.AUTOGRAD_TENSOR):  # PyTorch takes nothing but its own tensors
        return False
    subject = function.subject or function
    return not all(
        program.is_a(each, Is.TENSOR) or package_of(each) == package_of(function) for each in objects(subject)
    )


def _stays_on_host(program: Program, use: Node) -> bool:
    """Whether it is NumPy's, or the call of a model that the program makes and never moves."""
    if not isinstance(use, Call):
        return False
    if use.method == HOST_ONLY_METHOD or Host.ARRAY_FUNCTION in use.roles:
        return True
    if Training.FORWARD not in use.roles or use.receiver is None or (use.frame and use.frame.function.owner):
        return False
    is_made_here = all(isinstance(each, Instance) or each.is_described for each in objects(use.receiver))
    return is_made_here and not any(
        Python.SAME_OBJECT in each.roles for each in calls_on(program, use.receiver)
    )


def _may_be_back_propagated(program: Program, discard: Discard, later: list[Node]) -> bool:
    """A state may go back into the model that made it, since that model's weights have a gradient."""
    original = discard.original
    makers = [each.receiver for each in origins([original]) if isinstance(each, Call) and _runs_model(each)]

    def passes_on(node: Node) -> bool:
        if isinstance(node, Call) and _runs_model(node) and node.receiver and node.loops:
            return not any(each and may_be_same(each, node.receiver) for each in makers)
        return Autograd.DETACHES not in node.roles

    reached = [original, *filter(passes_on, later)]
    for start in reached[1:]:
        reached += filter(passes_on, uses(program, start, passes_on)) if isinstance(start, Value) else ()
    returned = discard.call.entry.result
    if returned and not set(origins([returned], is_or_holds)).isdisjoint(reached):
        return True
    return any(
        (isinstance(each, Call) and (Training.BACKWARD in each.roles or each.is_opaque))
        or (isinstance(each, Write) and each.sort == "attribute")
        or last_name(each) in ASKS_FOR_GRADIENT
        for each in reached[1:]
    )


def _runs_model(call: Call) -> bool:
    return Training.FORWARD in call.roles

"""Whether the code that reads a tensor would still run once the dropped calls change its numbers."""

from trainlint.api import Program
from trainlint.api.flow import NUMBERS, carries_numbers, formats_or_prints, number, reached_by, uses_of
from trainlint.api.libraries import TAKES_ANY_NUMBERS, last_name, words
from trainlint.api.objects import all_layers, objects
from trainlint.api.order import guards
from trainlint.api.roles import Autograd, Data, Effect, Host, Is, Training
from trainlint.api.trace import Assertion, Call, Constant, Exit, Item, Node, Operation, Slice, Value
from trainlint.rules.training.discarded_result.broadcasts import MASKING, other_operands

_KEEPS_NUMBERS = words("contiguous permutation shuffle")
_MAKES_INTEGERS = words("arange argmax argmin argsort bool BoolTensor int long LongTensor randint randperm")
_MAKES_FLOATS = words("div exp log sigmoid sqrt tanh")  # even of integers
_CLAMPS = words("clamp clamp_min clip")
# Their result, if they have one, is valid whatever the values were.
_ENDS_NUMBERS = words("argmax argmin dim len numel ones_like print randn_like save size zeros_like")
_TAKES_ANY_SCORES = words("cross_entropy CrossEntropyLoss nll_loss NLLLoss")  # but not any labels
_LOOKUP_LAYERS = words("Embedding EmbeddingBag")  # they take only indices within their table
_SAFE_OPERATORS = words("+ - * / ** @ neg < <= > >= == != format")


def changes_numbers(program: Program, call: Call) -> bool:
    """False for a call that only moves, detaches or reorders."""
    if Effect.UPDATES_COPY in call.roles:
        return True
    if call.roles & {Effect.MOVES, Autograd.DETACHES, Data.SHUFFLED} or last_name(call) in _KEEPS_NUMBERS:
        return False
    return program.is_a(call, Is.TENSOR) or bool(call.roles & {Autograd.KEEPS_GRAPH, Host.ARRAY_FUNCTION})


def takes_new_values(program: Program, tensor: Value, chain: list[Call], later: list[Node]) -> bool:
    """Whether the `later` uses of `tensor`, and all that follows from them, take the result of `chain`."""
    if not all(map(_keeps_integers, chain)) and _must_be_integers(tensor, later):
        return False
    changes = [call for call in chain if changes_numbers(program, call)]
    if not changes:
        return True
    way = NUMBERS.stopping_at(lambda value: _ends_numbers(program, value))
    results = [
        use
        for use in later
        if isinstance(use, Value) and carries_numbers(program, use) and not way.stops_at(use)
    ]
    changed = {tensor, *reached_by(program, results, way)}
    if not changed.isdisjoint(_checked_conditions(program)):
        return False
    if all(_keeps_indices_valid(program, change) for change in changes):
        changed.remove(tensor)
    uses = {*later, *uses_of(program, results, way)} - {tensor}
    return all(_takes_any_numbers(program, use, changed) for use in uses)


def _keeps_integers(call: Call) -> bool:
    if call.roles & {Effect.MOVES, Host.ARRAY_FUNCTION, Autograd.DETACHES} or last_name(call) in MASKING:
        return True
    are_integers = all(isinstance(given, Constant) and isinstance(given.value, int) for given in call.given)
    return bool(call.given) and are_integers and last_name(call) not in _MAKES_FLOATS


def _must_be_integers(tensor: Value, later: list[Node]) -> bool:
    """Whether `tensor` is made as integers, or is used as an index or as labels."""
    return any(last_name(maker) in _MAKES_INTEGERS for maker in objects(tensor)) or any(
        (isinstance(use, Item) and use.key is tensor)
        or (isinstance(use, Call) and use.argument("target") is tensor)
        for use in later
    )


def _checked_conditions(program: Program) -> list[Value]:
    """The tests of each `assert`, and those that lead to a `raise`."""
    raises = (event for event in program.events(Exit) if event.keyword == "raise")
    asserted = [assertion.test for assertion in program.events(Assertion)]
    return asserted + [guard.test for event in raises for guard in guards(event)]


def _keeps_indices_valid(program: Program, change: Call) -> bool:
    """Clamping from zero up leaves a valid index valid."""
    bounds = [number(program, bound) for bound in other_operands(change)]
    return last_name(change) in _CLAMPS and bounds[:1] == [0] and all(type(bound) is int for bound in bounds)


def _ends_numbers(program: Program, call: Node) -> bool:
    """Whether `call` takes any numbers and what follows is no worse off. A model's output is any number."""
    if not isinstance(call, Call):
        return False
    if last_name(call) in _ENDS_NUMBERS or formats_or_prints(call):
        return True
    model = call.receiver
    if not (model and call.roles & {Training.FORWARD, Training.PREDICT, Training.FITS}):
        return False
    names = map(last_name, all_layers(program, model))
    return program.is_a(model, Is.MODEL) and not any(
        name in _LOOKUP_LAYERS or name.endswith("Loss") for name in names
    )


def _takes_any_numbers(program: Program, use: Node, changed: set[Value]) -> bool:
    def is_changed(value: Value) -> bool:
        return value in changed or not changed.isdisjoint(objects(value))

    if Effect.UPDATES_COPY in use.roles or not carries_numbers(program, use):
        return True
    match use:
        case Call() if not _ends_numbers(program, use):
            names = set(
                map(last_name, objects(use.receiver) if use.receiver and use.method == "__call__" else [use])
            )
            return (
                not any(map(is_changed, use.given[1:]))
                if names <= _TAKES_ANY_SCORES
                else names <= TAKES_ANY_NUMBERS
            )
        case Operation():
            return use.symbol in _SAFE_OPERATORS
        case Item():
            return not is_changed(use.key)
    return not isinstance(use, Slice)

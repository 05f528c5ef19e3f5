"""Whether all the code that reads a tensor would run on any other numbers."""

from trainlint.facts.api_names import TAKES_ANY_NUMBERS, words
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import carries_numbers, is_stand_in, is_text, uses
from trainlint.facts.libraries import last_name
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Effect, Is, Training
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Assertion, Exit
from trainlint.interpreter.values import Call, Item, Operation, Slice, Value

# Their result, if they have one, is valid whatever the values were.
_ENDS_NUMBERS = words("argmax argmin dim len numel ones_like print randn_like save size zeros_like")
_TAKES_ANY_SCORES = words("cross_entropy CrossEntropyLoss nll_loss NLLLoss")  # but not any labels
_CLAMPS = words("clamp clamp_min clip")
_LOOKUP_LAYERS = words("Embedding EmbeddingBag")  # they take only indices within their table

_ANY_NUMBERS = frozenset({"+", "-", "*", "/", "**", "@", "neg", "<", "<=", ">", ">=", "==", "!=", "format"})


def takes_any_numbers(program: Program, change: Call, original: Value, later: list[Node]) -> bool:
    """Whether the `later` uses of `original`, and all that follows from them, cannot fail on its values."""

    def passes_on(node: Node) -> bool:
        if isinstance(node, Call) and (node.function or _ends_numbers(program, node)):
            return False
        return carries_numbers(program, node)

    reached = {original, *later}
    followed: set[Node] = set()
    for start in later:
        if isinstance(start, Value) and start not in followed and passes_on(start):
            followed.update(uses(program, start, lambda each: each not in followed and passes_on(each)))
    reached |= followed
    changed = {each for each in reached if each is original or passes_on(each)}
    if any(each.test in changed for each in program.events(Assertion)):
        return False
    raises = (each for each in program.events(Exit) if each.keyword == "raise")
    if any(guard.test in changed for each in raises for guard in guards(each)):
        return False
    if _keeps_labels(program, change):
        changed.remove(original)
    return all(_is_tolerant(program, each, changed) for each in reached - {original})


def _keeps_labels(program: Program, change: Call) -> bool:
    """Clamping from zero up leaves a valid index valid."""
    bounds = [number(program, each) for each in change.given if each is not change.subject]
    return last_name(change) in _CLAMPS and bounds[:1] == [0] and all(type(each) is int for each in bounds)


def _ends_numbers(program: Program, call: Call) -> bool:
    """A model's output counts as any number already."""
    if last_name(call) in _ENDS_NUMBERS or is_text(call):
        return True
    model = call.receiver
    if model is None or not call.roles & {Training.FORWARD, Training.PREDICT, Training.FITS}:
        return False
    names = [last_name(each) for each in all_layers(program, model)]
    return program.is_a(model, Is.MODEL) and not any(
        each in _LOOKUP_LAYERS or each.endswith("Loss") for each in names
    )


def _is_tolerant(program: Program, use: Node, changed: set[Node]) -> bool:
    if is_stand_in(use) or Effect.UPDATES_COPY in use.roles or not carries_numbers(program, use):
        return True
    match use:
        case Call() if use.function is None and not _ends_numbers(program, use):
            applied = objects(use.receiver) if use.receiver and use.method == "__call__" else [use]
            names = set(map(last_name, applied))
            if names <= _TAKES_ANY_SCORES:
                return not any(each in changed or objects(each) & changed for each in use.given[1:])
            return names <= TAKES_ANY_NUMBERS
        case Operation():
            return use.symbol in _ANY_NUMBERS
        case Item():
            return use.key not in changed and changed.isdisjoint(objects(use.key))
    return not isinstance(use, Slice)

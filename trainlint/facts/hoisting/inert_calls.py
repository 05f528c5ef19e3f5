"""Inert calls only make their result, so running them once in place of many times loses nothing."""

from trainlint.facts.call_stack import sets_outer_variable
from trainlint.facts.constants import truth
from trainlint.facts.library_names import FREEZING_SWITCH, words
from trainlint.facts.order.positions import called_context, events_in, is_later
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Graph, Is, Python, Reuse, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Exit, Removal, Write, Yield
from trainlint.interpreter.values import Call, Constant, Container, Value

_BUILDING = frozenset(
    {
        Graph.ADDS_NODES,
        Graph.TRAIN_OP,
        Graph.ASSIGNS,
        Training.MAKES_OPTIMIZER,
        Training.STARTS_STATE,
        Training.WEIGHTS_OF,
        Python.NUMERIC,
        Reuse.ONLY_READS,
    }
)
_READING_METHODS = words("as_list endswith format items keys replace split startswith values")
_READING_FUNCTIONS = words("itertools.chain") | words(
    "bool dict enumerate filter isinstance len list range reversed set sorted str sum tuple zip", "builtins"
)


def is_inert(program: Program, call: Call, loop: Loop) -> bool:
    """Whether `call` does nothing but make its result, or fill a container that `loop` made."""
    if call.function:
        return all(_is_inert_event(program, event, call, loop) for event in events_in_call(program, call))
    if Reuse.IS_USED_UP in call.roles:
        return False
    if Training.MAKES_WEIGHTS in call.roles:
        return _makes_lasting_slot(program, call, loop)
    if only_builds_or_reads(call):
        return True
    if call.receiver is None:
        return program.is_a(call, Is.OPTIMIZER)
    return all(isinstance(owner, Container) and loop in owner.loops for owner in options(call.receiver))


def only_builds_or_reads(call: Call) -> bool:
    """Whether `call` is a library call that builds an op or an optimizer, or only reads its arguments."""
    if call.method == "get":  # a queue's takes no name, and gives another item each time
        takes_name = any(
            isinstance(key, Constant) and isinstance(key.value, str) for key in call.arguments[:1]
        )
        return takes_name or all(isinstance(owner, Container) for owner in options(call.receiver or call))
    is_plain = call.api in _READING_FUNCTIONS or (call.api or "").startswith("math.")
    return is_plain or not call.roles.isdisjoint(_BUILDING) or call.method in _READING_METHODS


def events_in_call(program: Program, call: Value) -> list[Node]:
    """The frame of a followed call and all that happens in it, less imports. Nothing for any other value."""
    if not (isinstance(call, Call) and call.function):
        return []
    frame = called_context(program, call)
    return [frame, *(event for event in events_in(program, frame) if event.entry is call.entry)]


def _makes_lasting_slot(program: Program, call: Call, loop: Loop) -> bool:
    """Whether `call` makes a variable with `trainable=False`, and only when that is first needed."""
    return truth(program, call.keywords.get(FREEZING_SWITCH)) is False and not repeats_in(program, call, loop)


def _is_inert_event(program: Program, event: Node, call: Call, loop: Loop) -> bool:
    match event:
        case Call():
            return bool(event.function) or is_inert(program, event, loop)
        case Write(kind="variable"):
            return not sets_outer_variable(event)
        case Write(value=Call() as value) if _makes_lasting_slot(program, value, loop):
            return True
        case Write(owner=Value() as owner) | Removal(owner=owner):
            return all(isinstance(holder, Container) and is_later(holder, call) for holder in options(owner))
        case Exit():
            return event.keyword != "raise" or is_later(event.leaves, call)
    return not isinstance(event, (Write, Yield))

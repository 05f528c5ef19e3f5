"""Code that only builds: running it once in place of many times loses nothing else."""

from collections.abc import Iterator

from trainlint import syntax
from trainlint.facts.api_names import FREEZING_SWITCH
from trainlint.facts.constants import truth
from trainlint.facts.frames import frames_between, running_function, sets_outer_variable
from trainlint.facts.order.positions import inside_of
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import keeps_state
from trainlint.findings import Span
from trainlint.frameworks.roles import Graph, Is, Python, Reuse, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Loop, Node
from trainlint.interpreter.events import Exit, Removal, Write, Yield
from trainlint.interpreter.values import Call, Container, Value

_MINIMIZE_METHOD = "minimize"  # of an optimizer that is out of sight
_SHAPE_READERS = frozenset({"as_list"})  # methods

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
_READING_METHODS = frozenset(
    {*_SHAPE_READERS, "endswith", "format", "items", "keys", "replace", "split", "startswith", "values"}
)
_BUILTINS = "bool dict enumerate filter isinstance len list range reversed set sorted str sum tuple zip"
_READING_FUNCTIONS = frozenset({"itertools.chain", *(f"builtins.{name}" for name in _BUILTINS.split())})


def is_inert(program: Program, call: Call, loop: Loop) -> bool:
    """Whether it does nothing but make its result, or fill a container that the loop made."""
    if call.function:
        return all(_is_inert_event(program, each, call, loop) for each in events_of(program, call))
    if Reuse.IS_USED_UP in call.roles:
        return False
    if Training.MAKES_WEIGHTS in call.roles:
        return _is_lasting_slot(program, call, loop)
    if is_building(call):
        return True
    if call.receiver is None:
        return program.is_a(call, Is.OPTIMIZER)
    return all(isinstance(each, Container) and loop in each.loops for each in options(call.receiver))


def is_building(call: Call) -> bool:
    is_plain = call.api in _READING_FUNCTIONS or (call.api or "").startswith("math.")
    if call.method == "get":  # a queue's takes no name, and gives another item each time
        return isinstance(getattr(next(iter(call.arguments), None), "value", None), str) or all(
            isinstance(each, Container) for each in options(call.receiver or call)
        )
    return is_plain or not call.roles.isdisjoint(_BUILDING) or call.method in _READING_METHODS


def _is_lasting_slot(program: Program, call: Call, loop: Loop) -> bool:
    return truth(program, call.keywords.get(FREEZING_SWITCH)) is False and not repeats_in(program, call, loop)


def _is_inert_event(program: Program, event: Node, call: Call, loop: Loop) -> bool:
    match event:
        case Call():
            return bool(event.function) or is_inert(program, event, loop)
        case Write(sort="variable"):
            return not sets_outer_variable(event)
        case Write(value=Call() as value) if _is_lasting_slot(program, value, loop):
            return True
        case Write(owner=Value() as owner) | Removal(owner=owner):
            return all(isinstance(each, Container) and each.index > call.index for each in options(owner))
        case Exit():
            return event.keyword != "raise" or event.leaves.index > call.index
    return not isinstance(event, (Write, Yield))


def events_of(program: Program, call: Call) -> Iterator[Node]:
    """What happens inside a call that was followed. For any other, nothing."""
    if call.function is None:
        return iter(())
    frame = inside_of(program, call)
    return (each for each in program.trace.events[frame.index : frame.end] if each.entry is call.entry)


def outermost_builder(program: Program, node: Value, loop: Loop) -> Value:
    """The outermost call on the way from the loop that only builds, or else the node."""
    for frame in frames_between(loop, node):
        call = frame.call
        is_written = isinstance(call.syntax, (syntax.Call, syntax.Attribute))
        needs_edit = any(Reuse.DELETES_CHECKPOINTS in each.roles for each in events_of(program, call))
        if is_written and not needs_edit and is_inert(program, call, loop):
            return call
    return node


@remembered
def inert_calls(program: Program, loop: Loop, home: Context) -> frozenset[Span]:
    """The calls written in one function that are inert each time that the loop makes them."""
    verdicts: dict[Span, bool] = {}
    for call in program.events(Call, loop):
        if running_function(call) is home:
            span = call.syntax.span
            verdicts[span] = verdicts.get(span, True) and is_inert(program, call, loop)
    return frozenset(span for span, verdict in verdicts.items() if verdict)


def makes_slots(program: Program, node: Node) -> bool:
    """Whether it may add variables, which then need initialising."""
    if not isinstance(node, Call) or not (Reuse.MAKES_SLOTS in node.roles or node.method == _MINIMIZE_METHOD):
        return False
    optimizers = options(node.receiver) if node.receiver else [node]
    return any(
        Training.MAKES_OPTIMIZER not in each.roles or keeps_state(program, each) for each in optimizers
    )

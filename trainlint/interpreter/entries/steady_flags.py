"""Find flags that are set before a loop and switch its training off, as `self.is_train = False` does.

Any callee may write an attribute, so inside a loop it counts as changing, and both sides of a test of it are
followed. If nothing did write it, an evaluation loop would seem to train, and the file is followed again.
"""

from trainlint.frameworks.roles import Training
from trainlint.interpreter.contexts import Guard
from trainlint.interpreter.evaluation.memory import SteadyCells
from trainlint.interpreter.events import Trace
from trainlint.interpreter.values import Call, Carried, Constant, Operation, Value


def steady_flags(trace: Trace) -> SteadyCells:
    """The flags around backward passes, with the loops that leave them alone, if any rules out its pass."""
    backwards = (call for call in trace.events_of(Call) if call.may_act_as(Training.BACKWARD))
    guards = {context for call in backwards for context in call.chain() if type(context) is Guard}
    flags: list[Carried] = []
    is_needed = False
    for guard in guards:
        reads, outcome = _outcome(guard.test)
        flags += reads
        is_needed |= bool(reads) and outcome != guard.holds
    if not is_needed:
        return frozenset()
    changed = {(read.loop.syntax, read.key) for read in trace.derived_by_class[Carried] if read.following}
    return frozenset({(read.loop.syntax, read.key) for read in flags} - changed)


def _outcome(test: Value) -> tuple[list[Carried], object]:
    """The reads of the unchanged flag that decides `test`, if there is one, and what `test` then gives."""
    match test:
        case Operation(symbol="not", operands=[operand]):
            reads, outcome = _outcome(operand)
            return reads, not outcome
        case Operation(symbol="==" | "!=" as symbol, operands=[operand, Constant(value=wanted)]):
            reads, value = _unchanged(operand)
            return reads, (value == wanted) == (symbol == "==")
    reads, value = _unchanged(test)
    return reads, bool(value)


def _unchanged(value: Value) -> tuple[list[Carried], object]:
    """Frameworks and unknown callers may set a flag between their calls, so their loops do not count."""
    reads = []
    while type(value) is Carried and value.following is None and value.loop.kind in ("for", "while"):
        reads.append(value)
        value = value.initial
    return (reads, value.value) if type(value) is Constant else ([], None)

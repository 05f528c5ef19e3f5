"""Set a patience counter back where the score improves."""

from trainlint import syntax
from trainlint.autofix.codemods import InsertStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.experiments.improvement import record_write
from trainlint.facts.experiments.patience import Patience, carriers
from trainlint.facts.expressions import is_plain_reference, means_the_same
from trainlint.facts.frames import share_a_function
from trainlint.facts.objects.aliases import writes_to
from trainlint.facts.order.guards import guards
from trainlint.facts.source_code import declares_names_between, names_in
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Constant
from trainlint.rules.training.patience_never_reset.full_runs import may_run_to_the_end


def reset_on_improvement(program: Program, patience: Patience) -> Codemod | None:
    record = record_write(program, patience.contest)
    start = carriers(patience.cell)[-1].initial
    counting = next(
        (each for each in writes_to(program, patience.cell) if each.value is patience.count), None
    )
    if not (record and counting and share_a_function(record, counting)):
        return None
    if not (isinstance(record.statement, syntax.Assign) and _can_be_set_at(program, counting, record)):
        return None
    if not (patience.count.symbol == "+" and isinstance(start, Constant) and start.value == 0):
        return None
    if not may_run_to_the_end(program, patience):
        return None
    return InsertStatement(
        safe=False,
        message=f"Set `{program.text(counting)}` to 0 on an improvement",
        place=record.statement_place,
        template="{0} = 0",
        parts=(counting.place,),
        after=True,
    )


def _can_be_set_at(program: Program, counting: Write, record: Write) -> bool:
    """Whether the counter's spelling, such as `state.waits[task]`, names it where the score is noted too."""
    target = counting.syntax
    parts = [target.base] if isinstance(target, (syntax.Attribute, syntax.Subscript)) else []
    parts += [target.index] if isinstance(target, syntax.Subscript) else []
    names = {name for code in parts for name in names_in(code)}
    # The branch that counts may come first in the trace, and bind what the other one never sees.
    own_branch = (guard for guard in guards(counting) if not record.is_inside(guard))
    return (
        is_plain_reference(target)
        and not declares_names_between(program, record, counting)
        and all(means_the_same(program, code, counting, record) for code in parts)
        and not any(write.target in names for guard in own_branch for write in program.events(Write, guard))
    )

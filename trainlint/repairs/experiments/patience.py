"""Set a patience counter back where the score improves."""

from trainlint.facts import Program
from trainlint.facts.experiments.improvement import record_write
from trainlint.facts.experiments.patience import Patience, carriers
from trainlint.facts.frames import share_a_function
from trainlint.facts.objects import writes_to
from trainlint.link.values import Constant
from trainlint.remedies import Remedy
from trainlint.remedies.general import InsertStatement


def reset_on_improvement(program: Program, patience: Patience) -> Remedy | None:
    record = record_write(program, patience.contest)
    start = carriers(patience.cell)[-1].initial
    counting = next(
        (each for each in writes_to(program, patience.cell) if each.value is patience.count), None
    )
    if not (record and counting and share_a_function(record, counting)):
        return None
    if not (patience.count.symbol == "+" and isinstance(start, Constant) and start.value == 0):
        return None
    return InsertStatement(
        safe=False,
        message=f"Set `{program.text(counting)}` to 0 on an improvement",
        place=record.statement_place,
        template="{0} = 0",
        parts=(counting.place,),
        after=True,
    )

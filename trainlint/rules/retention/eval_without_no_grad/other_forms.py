"""Inference that is no loop over batches: sampling step by step, and one pass over a whole data set."""

from trainlint.api import Program, remembered
from trainlint.api.autograd import attached_source, is_optimized
from trainlint.api.flow import ALL_ROWS, ANYTHING, sources_of, stays_same_object
from trainlint.api.objects import objects
from trainlint.api.order import has_few_iterations, iterated, repeating_loops
from trainlint.api.roles import Is, Pipeline, Returns, Training
from trainlint.api.trace import Attribute, Call, Carried, Item, Loop, Value
from trainlint.api.training import updates
from trainlint.rules.retention.eval_without_no_grad.model_runs import is_switched_to_evaluation


def sampling_loop(program: Program, run: Call) -> Loop | None:
    """The loop that feeds a model its own results, as diffusion and decoding do.

    Either each step extends the last one's graph, or the input grows. In a rollout, neither is so.
    """
    loop = next(repeating_loops(program, run), None)
    if loop is None or updates(program, loop) or has_few_iterations(program, loop):
        return None
    if not stays_same_object(run.receiver or run.callee, loop).always:
        return None
    way = ANYTHING.inside(loop).in_one_iteration(loop)
    for state in sources_of(program, run.given, way):
        if isinstance(state, Carried) and state.loop is loop and state.following:
            made_from = sources_of(program, [state.following], way)
            source = attached_source(program, state.following)
            grows = state in made_from and any(
                Returns.JOINED in made.roles for made in objects(state.following)
            )
            if (source and loop in source.loops) or (grows and (run.result or run) in made_from):
                return loop
    return None


def whole_data_set(program: Program, run: Call) -> Value | None:
    """The data set that `run` takes all at once, in evaluation mode, where training takes batches."""
    model = run.receiver or run.callee
    if not (run.given and is_optimized(program, model) and _trains_in_batches(program)):
        return None
    sources = sources_of(program, run.given[:1], ALL_ROWS)
    rows = next((source for source in sources if _is_data_set(program, source)), None)
    return rows if rows and is_switched_to_evaluation(program, run) else None


def may_be_large_pass(program: Program, run: Call) -> bool:
    """Whether `run` is inference that no loop of its own repeats, and may need more than training does."""
    if any(not updates(program, loop) for loop in run.loops):
        return False
    return (not updates(program) or _trains_in_batches(program)) and is_switched_to_evaluation(program, run)


def _is_data_set(program: Program, rows: Value) -> bool:
    """Whether `rows` is a part of a split, or is like `dataset.data`."""
    if isinstance(rows, Attribute):
        return program.is_a(rows.base, Is.DATASET)
    return isinstance(rows, Item) and Pipeline.SPLITS_AT_RANDOM in rows.base.roles


@remembered
def _trains_in_batches(program: Program) -> bool:
    """If training takes all rows at once, it needs more memory than evaluation does in any case."""
    loops = (loop for call in program.calls(Training.BACKWARD) for loop in call.loops[-1:])
    return any(program.is_a(iterated(loop), Is.LOADER) for loop in loops)

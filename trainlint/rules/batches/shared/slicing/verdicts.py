"""Read the rows that batches take: do they drift, overlap, leave rows out or run empty?"""

from itertools import pairwise

from trainlint.frameworks.roles import Training
from trainlint.rules.batches.shared.slicing.batching import Batching
from trainlint.rules.batches.shared.slicing.simulation import Run


def drift(batching: Batching) -> int:
    """By how many rows the second batch is wider than the first, if the width keeps changing."""
    changes = [_drift(run) for run in batching.starts]
    if not changes or not all(changes) or batching.has_window_target:
        return 0
    return changes[0]


def _drift(run: Run) -> int:
    widths = [stop - start for start, stop in run.batches]
    changes = {later - earlier for earlier, later in pairwise(widths)}
    moves = all(later[0] > earlier[0] for earlier, later in pairwise(run.batches))
    is_suffix = run.batches[0][1] >= (run.rows or 0) // 2
    if len(widths) < 3 or len(changes) > 1 or not moves or is_suffix:
        return 0
    change = changes.pop()
    return change if max(widths[0], abs(change)) > 2 else 0


def gap_between_batches(batching: Batching) -> int:
    """How many rows lie between one batch and the next; negative where they overlap."""
    shapes = [_width_and_stride(run) for run in batching.starts]
    if not shapes or not all(width > 1 and stride > 0 and width != stride for width, stride in shapes):
        return 0
    width, stride = shapes[0]
    width_varies, stride_varies = (len(set(each)) > 1 for each in zip(*shapes, strict=True))
    if width_varies != stride_varies and stride != 1:
        return 0  # a constant may well equal the unknown size
    if batching.has_window_target or (stride > width and batching.takes_turns):
        return 0
    if stride == width - 1 and stride > 1:
        is_batch = False  # chunks of text share one token, since the targets are shifted
    elif stride < width and _has_margin(batching, shapes):
        is_batch = False
    elif stride < width:
        is_batch = batching.is_shuffled or batching.is_counted or not _may_slide(batching, stride)
    else:
        is_batch = batching.use.purpose == "training" or batching.is_shuffled or stride == width + 1
    return stride - width if is_batch else 0


def _has_margin(batching: Batching, shapes: list[tuple[int, int]]) -> bool:
    """Whether each piece starts one size after the last and takes a few rows more, as a halo."""
    strides = [stride for _, stride in shapes]
    return strides == batching.sizes and len({width - stride for width, stride in shapes}) == 1


def _may_slide(batching: Batching, stride: int) -> bool:
    """Whether overlapping slices may be windows over a series."""
    if batching.model.axis or Training.FITS in batching.use.at.roles or batching.is_summed_up:
        return True
    are_paired_by_row = stride == 1 and len(batching.slices) > 1
    if batching.use.purpose == "training":
        return batching.leaves_room_for_a_window and not are_paired_by_row
    return not (are_paired_by_row and batching.counts_every_row)


def _width_and_stride(run: Run) -> tuple[int, int]:
    """Zeros unless both are steady."""
    widths = {stop - start for start, stop in run.batches}
    strides = {later[0] - earlier[0] for earlier, later in pairwise(run.batches)}
    return (widths.pop(), strides.pop()) if len(widths) == len(strides) == 1 else (0, 0)


def _tiles(batching: Batching) -> int:
    """The width of batches that follow one another without gap or overlap, or zero."""
    width, stride = _width_and_stride(batching.starts[0]) if batching.starts else (0, 0)
    return width if width == stride and width > 1 else 0


def unreached_rows(batching: Batching) -> tuple[Run, int, int] | None:
    """A run with the first and last of the rows that it misses. Dropping a partial batch misses none."""
    width = _tiles(batching)
    if not width or not batching.epochs or batching.has_window_target:
        return None
    if batching.use.purpose == "unknown" or batching.is_part_of_larger_batch:
        return None
    missed = [_missed(run, width, batching.is_shuffled) for run in batching.epochs]
    if not (missed[0] and all(missed)):
        return None
    is_head = missed[0][1] == 0
    is_taken_elsewhere = any(
        is_head or each.index > batching.first.index for each in batching.slices_outside()
    )
    return None if is_taken_elsewhere else missed[0]


def _missed(run: Run, width: int, is_shuffled: bool) -> tuple[Run, int, int] | None:
    rows = run.rows or 0
    taken = [(start, stop) for start, stop in run.taken if stop > start]
    if not taken:
        return None
    first = min(start for start, _ in taken)
    start, end = max(taken)
    if first >= width and not is_shuffled:
        return run, 0, first - 1
    is_cut_short = end - start < width and end < rows
    # One whole batch left out of shuffled data is another each epoch, and so is no loss.
    if is_cut_short or rows - end > width * (2 if is_shuffled else 1):
        return run, end, rows - 1
    return None


def first_empty_batch(batching: Batching) -> tuple[Run, int] | None:
    is_used = batching.use.purpose != "unknown" or batching.is_shuffled
    if not _tiles(batching) or not is_used or batching.is_checked:
        return None
    for run in batching.epochs:
        for number, (start, stop) in enumerate(run.taken):
            if stop <= start and number:
                return run, number
    return None

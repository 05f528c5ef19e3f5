"""Pick the fixes that can land in one round. Each round costs an analysis, so there must be few."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from operator import itemgetter

from trainlint.autofix.numbering import Numbering
from trainlint.findings import Edit, Finding, Fix, Place
from trainlint.sources import read_source

Batch = dict[Finding, tuple[Edit, ...]]  # the edits are those of its fix, with the new names numbered
_Group = list[tuple[Finding, Fix]]
Rearrangement = tuple[str, str]  # the code of a rule, and a file in which its fixes add, move or remove lines


@dataclass
class _Footprint:
    """The rows of one file that fixes edit or rely on. Each field is a bit set, with a bit for each row."""

    edited: int = 0
    rearranged: int = 0  # from the first to the last row of a fix that adds, moves or removes lines
    relied_on: int = 0  # where the findings and their witnesses are
    relied_on_to_rearrange: int = 0

    def meets(self, other: "_Footprint") -> bool:
        """Fixes that stay within their lines only need to be on different ones."""
        return bool(
            self.edited & (other.edited | other.relied_on_to_rearrange)
            or other.edited & self.relied_on_to_rearrange
            or self.rearranged & other.relied_on
            or other.rearranged & self.relied_on
        )

    def add(self, other: "_Footprint") -> None:
        self.edited |= other.edited
        self.rearranged |= other.rearranged
        self.relied_on |= other.relied_on
        self.relied_on_to_rearrange |= other.relied_on_to_rearrange


def independent_fixes(
    findings: Iterable[Finding], self_contained: Collection[Rearrangement], contents: Callable[[str], bytes]
) -> Batch:
    """Fixes that cannot affect each other, in order. The others are planned anew after this round.

    A fix that adds a statement may also mend findings far from it. So a rule gets one such fix in each file,
    until the rule and file are in `self_contained`. `contents` reads a file as it is now.
    """
    batch: Batch = {}
    numbering = Numbering(lambda path: read_source(path, contents(path)).text)
    landing: dict[str, _Footprint] = defaultdict(_Footprint)
    waiting: dict[str, _Footprint] = defaultdict(_Footprint)  # these keep their turn before later fixes
    on_trial: set[Rearrangement] = set()
    for group in _groups(findings, self_contained):
        trials = rearrangements(group[0][0]).difference(self_contained)
        is_first = on_trial.isdisjoint(trials)
        on_trial |= trials
        footprints: dict[str, _Footprint] = defaultdict(_Footprint)
        for finding, fix in group:
            _add(_footprints(finding, fix), footprints)
        numbered = {finding: numbering.edits_of(fix) for finding, fix in group}
        ready = {finding: edits or () for finding, edits in takewhile(itemgetter(1), numbered.items())}
        if not is_first or not ready or _meet(footprints, landing):
            _add(footprints, waiting)
        elif not _meet(footprints, waiting):
            _add(footprints, landing)
            batch |= ready
    return batch


def _groups(findings: Iterable[Finding], self_contained: Collection[Rearrangement]) -> Iterator[_Group]:
    """Each distinct fix alone, except that neighbouring fixes which move lines to one spot form a group."""
    group: _Group = []
    seen: set[tuple[Edit, ...]] = set()
    for finding in findings:
        if (fix := finding.fix) is None or fix.edits in seen:
            continue
        seen.add(fix.edits)
        is_tried = not rearrangements(finding).difference(self_contained)
        if group and not (is_tried and group[-1][0].code == finding.code and _follows(group[-1][1], fix)):
            yield group
            group = []
        group.append((finding, fix))
    if group:
        yield group


def _follows(earlier: Fix, later: Fix) -> bool:
    """Whether both insert at one spot, and all else that `later` edits is below what `earlier` does."""
    (spot, *upper), (same_spot, *lower) = ([edit.place for edit in fix.edits] for fix in (earlier, later))
    return (
        spot == same_spot
        and spot.span[:2] == spot.span[2:]
        and all(place.path == spot.path for place in (*upper, *lower))
        and bool(upper and lower)
        and upper[-1].span[2] < lower[0].span[0] + (upper[-1].span[3] == 0)
    )


def edits_by_file(batch: Batch) -> dict[str, list[Edit]]:
    """The edits of `batch`, in order within each file."""
    edits = defaultdict(list)
    for edit in sorted((edit for own in batch.values() for edit in own), key=lambda edit: edit.place):
        edits[edit.place.path].append(edit)
    return edits


def rearrangements(finding: Finding) -> set[Rearrangement]:
    fix = finding.fix
    return {(finding.code, edit.place.path) for edit in fix.edits} if fix and _rearranges(fix) else set()


def _rearranges(fix: Fix) -> bool:
    return any("\n" in edit.text or edit.place.span[0] != edit.place.span[2] for edit in fix.edits)


def _footprints(finding: Finding, fix: Fix) -> dict[str, _Footprint]:
    footprints: dict[str, _Footprint] = defaultdict(_Footprint)
    for place in (*finding.places, *fix.sites):
        footprints[place.path].relied_on |= _rows(place)
    for edit in fix.edits:
        footprints[edit.place.path].edited |= _rows(edit.place)
    if _rearranges(fix):
        if (own := footprints[finding.place.path]).edited:
            own.edited |= _rows(finding.place)
        for rows in footprints.values():
            lowest_bit = rows.edited & -rows.edited
            rows.edited = rows.rearranged = rows.edited and (1 << rows.edited.bit_length()) - lowest_bit
            rows.relied_on_to_rearrange = rows.relied_on
    return footprints


def _rows(place: Place) -> int:
    return (2 << place.span[2]) - (1 << place.span[0])


def _meet(footprints: dict[str, _Footprint], others: dict[str, _Footprint]) -> bool:
    return any(footprint.meets(others[path]) for path, footprint in footprints.items())


def _add(footprints: dict[str, _Footprint], others: dict[str, _Footprint]) -> None:
    for path, footprint in footprints.items():
        others[path].add(footprint)

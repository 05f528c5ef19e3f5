"""Offer a fix only if every caller of the edited code, in any file, needs the same edits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from msgspec.structs import replace

from trainlint.engine.dynamic_imports import module_name
from trainlint.engine.importers import Importers
from trainlint.engine.results import Candidate, FileResult, FunctionKey, Reach, Target, Uses
from trainlint.findings import Edit, Fix, NewName

_Use = tuple[str, FunctionKey | None]  # a followed file, and the entry in its trace


def common_fix(fixes: Iterable[Fix | None]) -> Fix | None:
    """The fix that all of `fixes` agree on, or None. It is safe only if all of them are."""
    first, *others = fixes
    for other in others:
        if first is None or other is None or other.edits != first.edits:
            return None
        first = first if other.safe else replace(first, safe=False)
    return first


def concerned_files(results: Iterable[FileResult], targets: frozenset[str]) -> set[str]:
    """The files whose importers must be checked before a fix is offered for `targets`."""
    return {
        path
        for result in results
        for candidate in result.candidates
        if candidate.reach and not candidate.finding.paths.isdisjoint(targets)
        for path, _ in (*candidate.reach.edited, *(callee.key for callee in candidate.reach.callers))
    }


class _Users:
    """The entries that use each function or name. A file's `Uses` are unpacked when first needed."""

    def __init__(self, by_file: dict[str, Uses]) -> None:
        self._packed = by_file
        self._searched: set[str] = set()
        self._users: dict[Target, set[_Use]] = defaultdict(set)

    def __getitem__(self, target: Target) -> frozenset[_Use]:
        word = target if isinstance(target, str) else target[0]
        if word not in self._searched:
            self._searched.add(word)
            for path, uses in list(self._packed.items()):
                for used, entry in uses.mentioning(word):
                    self._users[used].add((path, entry))
                    self._packed.pop(path, None)
        return frozenset(self._users[target])


class Agreement:
    """Checks a fix against other files. `results` must cover the importers of `concerned_files`."""

    def __init__(self, results: Sequence[FileResult], importers: Importers) -> None:
        self._results = results
        self._importers = importers
        reached = {result.path: result.reached for result in results}
        self._in_full = cache(lambda path: set(reached[path]))
        self._runs = _Users({result.path: result.usage.runs for result in results})
        self._unfollowed = _Users({result.path: result.usage.unfollowed for result in results})

    def fix_of(self, path: str, candidate: Candidate) -> Fix | None:
        """The fix of `candidate`, found by checking `path`, unless it could harm another caller."""
        fix, reach = candidate.finding.fix, candidate.reach
        if fix is None or reach is None:
            return None
        is_agreed = (
            all(self._asks_for(use, key, fix) for key in reach.edited for use in self._runs[key])
            and not self._has_unknown_caller(reach)
            and not self._is_imported(path, candidate.alters)
            and self._loaded.isdisjoint(map(module_name, {path, *(edit.place.path for edit in fix.edits)}))
            and all(self._importers.calling(reader) <= {path} for reader in candidate.file_readers)
            and not any(map(self._would_leak, fix.new_names))
        )
        return fix if is_agreed else None

    def _asks_for(self, use: _Use, edited: FunctionKey, fix: Fix) -> bool:
        """Whether `use`, which runs the function `edited`, needs `fix` too or can be disregarded."""
        path, entry = use
        reach = self._asked.get((path, fix.edits))
        if reach is not None and entry not in reach.objecting:
            return True
        # A run with placeholder arguments does not count if a real caller was followed as far.
        return any(
            (entry, caller[1]) in self._in_full(caller[0]) or caller in self._runs[edited]
            for caller in self._callers(entry)
        )

    def _has_unknown_caller(self, reach: Reach) -> bool:
        """Whether a call that was not followed may lead to the edited code."""
        for callee in reach.callers:
            if any(not self._callers(entry) for _, entry in self._unfollowed[callee.key]):
                return True
            if callee.name:
                suspects = {path for path, entry in self._unfollowed[callee.name] if not self._callers(entry)}
                suspects.update(self._unreadable_with(callee.name.lstrip(".")))
                if suspects and not suspects.isdisjoint(self._importers.of(callee.key[0])):
                    return True
        return False

    def _is_imported(self, path: str, names: frozenset[str]) -> bool:
        """Whether another file may read one of the variables `names` from `path`."""
        others = (self._importers.of(path) | self._importers.of_anything) - {path} if names else ()
        return any(self._importers.may_take(other, name) for other in others for name in names)

    def _would_leak(self, new: NewName) -> bool:
        """A new `import copy` reaches a star-importer, where it may replace `from copy import copy`."""
        others = self._importers.of(new.path) - {new.path} if new.stem is None else ()
        return any(self._importers.would_be_shadowed(other, new.name) for other in others)

    def _callers(self, entry: FunctionKey | None) -> list[_Use]:
        """The entries that call the function `entry`, apart from any that it calls back."""
        return [
            (path, caller)
            for path, caller in (self._runs[entry] if entry else ())
            if caller is None or all(entry != outer for _, outer in self._runs[caller])
        ]

    def _unreadable_with(self, word: str) -> list[str]:
        return [path for path, words in self._unreadable.items() if word in words]

    @cached_property
    def _loaded(self) -> set[str]:
        return {name for result in self._results for name in result.usage.loaded}

    @cached_property
    def _unreadable(self) -> dict[str, set[str]]:
        """The words of each file that could not be followed in full."""
        broken = (result.path for result in self._results if result.is_partial or result.errors)
        return {path: set(re.findall(r"\w+", self._importers.text(path))) for path in broken}

    @cached_property
    def _asked(self) -> dict[tuple[str, tuple[Edit, ...]], Reach]:
        return {
            (result.path, candidate.finding.fix.edits): candidate.reach
            for result in self._results
            for candidate in result.candidates
            if candidate.finding.fix and candidate.reach
        }

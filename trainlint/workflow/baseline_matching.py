"""Match today's findings to the entries of a baseline, without relying on line numbers."""

import hashlib
import json
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from trainlint.findings import Fault, Finding, Place
from trainlint.workflow.baseline import Entry, Mark
from trainlint.workflow.contents import Contents
from trainlint.workflow.statements import Statement, header_words


class BaselineMatcher:
    """Matches the findings of one project to the entries of one baseline file."""

    def __init__(self, contents: Contents, baseline: Path) -> None:
        self._contents = contents
        self._folder = baseline.parent
        self._scopes: dict[str, dict[str, Counter[str]]] = {}
        self._blocks: dict[int, str] = {}  # by the identity of the list of statements

    def entry_for(self, fault: Fault) -> Entry:
        """The baseline entry that would record `fault`."""
        place = fault[0].place
        own = self._describe(place)
        callers = tuple(sorted(map(self._describe, set(map(_start, fault)))))
        return Entry(
            own.path, fault[0].code, own.statement, own.scope, own.previous, own.block, own.copies, callers
        )

    def new_findings(self, faults: Sequence[Fault], accepted: Iterable[Entry]) -> list[Fault]:
        """For each of `faults`, the findings whose call paths are not in the `accepted` entries."""
        entries = self.entries_of(faults, accepted)
        return [self._new_findings(fault, entry) for fault, entry in zip(faults, entries, strict=True)]

    def entries_of(self, faults: Sequence[Fault], accepted: Iterable[Entry]) -> list[Entry | None]:
        """For each fault, the entry that was written for it. An entry stands for one fault at most."""
        found = [self.entry_for(fault) for fault in faults]
        paths = {entry.path: fault[0].place.path for entry, fault in zip(found, faults, strict=True)}
        unmatched = [entry for entry in accepted if entry.path in paths]
        matched: list[Entry | None] = [None] * len(found)

        def pair_off(fields: tuple[str, ...], is_eligible: Callable[[Entry, Counter[str]], bool]) -> None:
            def key(entry: Entry) -> tuple[object, ...]:
                return entry.path, entry.code, entry.statement, *(getattr(entry, name) for name in fields)

            waiting: dict[tuple[object, ...], deque[int]] = defaultdict(deque)
            for index, entry in enumerate(found):
                if matched[index] is None:
                    waiting[key(entry)].append(index)
            left = []
            for entry in unmatched:
                if waiting[key(entry)] and is_eligible(
                    entry, self._statements_in(paths[entry.path], entry.scope)
                ):
                    matched[waiting[key(entry)].popleft()] = entry
                else:
                    left.append(entry)
            unmatched[:] = left

        # Closer matches pair off first, so that the copy left over is the new one.
        pair_off(("scope", "previous", "block"), lambda *_: True)
        pair_off(("scope", "previous"), _has_no_new_copy)
        pair_off(("scope",), _has_no_new_copy)
        pair_off(("previous",), _has_moved_away)
        pair_off((), lambda _, in_scope: not in_scope)  # its function has been renamed
        return matched

    def _new_findings(self, fault: Fault, entry: Entry | None) -> Fault:
        if entry is None or entry.callers is None:
            return fault if entry is None else ()
        new = {start: self._describe(start) for start in map(_start, fault)}
        unmatched = list(entry.callers)
        for matches in (_is_unchanged, self._may_have_become):
            for start, caller in list(new.items()):
                if old := next((mark for mark in unmatched if matches(mark, caller, start.path)), None):
                    unmatched.remove(old)
                    del new[start]
        return tuple(finding for finding in fault if _start(finding) in new)

    def _may_have_become(self, old: Mark, new: Mark, path: str) -> bool:
        """Whether `old` has only moved within its scope, or else has been edited or has left that scope."""
        left = self._statements_in(path, old.scope)[old.statement]
        is_alike = (old.statement, old.scope) == (new.statement, new.scope)
        return old.path == new.path and (not left or (is_alike and left <= old.copies))

    def _describe(self, place: Place) -> Mark:
        statement, digest = self._contents.statement(place), self._digest_at(place)
        return Mark(
            Path(os.path.relpath(self._contents.root / place.path, self._folder)).as_posix(),
            digest,
            statement.scope,
            _digest(header_words(statement.previous)),
            self._block_digest(statement),
            self._statements_in(place.path, statement.scope)[digest],
        )

    def _digest_at(self, place: Place) -> str:
        statement = self._contents.statement(place)
        if statement.node:
            return _digest(header_words(statement.node))
        row = statement.rows.start
        line = "".join(self._contents.source(place.path).lines[row - 1 : row])
        return _digest(["".join(line.partition("#")[0].split())])

    def _block_digest(self, statement: Statement) -> str:
        block = statement.block
        if id(block) not in self._blocks:
            self._blocks[id(block)] = _digest(word for node in block for word in header_words(node))
        return self._blocks[id(block)]

    def _statements_in(self, path: str, scope: str) -> Counter[str]:
        """The digests of the statements that a function, or the top level, holds today."""
        if path not in self._scopes:
            self._scopes[path] = defaultdict(Counter)
            for statement in self._contents.statements(path).all:
                self._scopes[path][statement.scope][_digest(header_words(statement.node))] += 1
        return self._scopes[path][scope]


def _start(finding: Finding) -> Place:
    """Where the witness of `finding` starts in the file whose check found it: at a call, if it has one."""
    steps = [step for step in finding.witness if step.place.path == (finding.origin or finding.place.path)]
    calls = (step.place for step in steps if step.is_call)
    return next(calls, steps[0].place if finding.origin else finding.place)


def _is_unchanged(old: Mark, new: Mark, _path: str) -> bool:
    return old == replace(new, copies=old.copies)


def _has_no_new_copy(entry: Entry, in_scope: Counter[str]) -> bool:
    """With a new copy of its statement nearby, the old one may have been mended and the copy be faulty."""
    return entry.copies is None or in_scope[entry.statement] <= entry.copies


def _has_moved_away(entry: Entry, in_scope: Counter[str]) -> bool:
    """Code that was mended where it stood leaves the statement, or the one before it, behind."""
    return not in_scope[entry.statement] and not in_scope[entry.previous]


def _digest(words: Iterable[str]) -> str:
    """Users' baselines hold these hashes, so what goes into them can never change."""
    return hashlib.sha256(json.dumps(list(words)).encode()).hexdigest()[:16]

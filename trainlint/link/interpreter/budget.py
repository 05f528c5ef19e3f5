"""Decide which calls are followed, so that work stays in proportion to the source.

Each of the file's own functions is followed at least once. All other following draws on an allowance,
counted in events, which is far larger for code that trains than for code that only defines models.
"""

from collections import defaultdict
from dataclasses import dataclass

from trainlint.extract import syntax
from trainlint.link.contexts import Context, Entry
from trainlint.link.events import Trace
from trainlint.link.values import Function


@dataclass(frozen=True, eq=False)
class _Allowance:
    per_file: int  # shared by the entries of this sort
    per_entry: int  # what each may use in any case
    per_function: int  # after which one function is not followed again


# What the events of a call are charged to: the entries of its sort, its entry, and its function.
_Accounts = tuple[_Allowance, Entry, object]

_TRAINING_SCRIPT = _Allowance(12_000, 0, 2_000)
_OTHER_SCRIPT = _Allowance(2_000, 0, 1_000)
_TRAINING_FUNCTION = _Allowance(3_000, 300, 1_000)
_OTHER_FUNCTION = _Allowance(300, 0, 300)
_LOOP_BONUS = 3  # for calls in a loop of code that trains: they are the steps
_SAME_FUNCTION_DEPTH = 2  # one wrapper or base method often runs inside another run of itself
_DEEPEST = 2_000


class Budget:
    def __init__(self, trace: Trace) -> None:
        self.refusals = 0
        self.entered: set[syntax.Function] = set()
        self.training_files: set[str] = set()
        self._trace = trace
        self._training_entries: set[Entry] = set()
        self._spent: dict[object, int] = defaultdict(int)
        self._active: dict[syntax.Function, int] = defaultdict(int)
        self._accounts: list[_Accounts | None] = []  # for each open call, unless it is free
        self._settled = 0  # the events so far that have been put to accounts

    def begin(self, function: Function, context: Context) -> bool:
        """Whether to follow this call. If so, `end` must come after it."""
        definition, path, entry = function.definition, function.namespace.module.path, context.root
        if self._active[definition] >= _SAME_FUNCTION_DEPTH:
            return False
        self._settle()
        if path in self.training_files or entry.path in self.training_files:
            self._training_entries.add(entry)
        is_training = entry in self._training_entries
        is_step = is_training and bool(context.open_loops)
        allowance = _allowance(entry, is_training)
        accounts = allowance, entry, (definition, is_step, allowance)
        is_the_entry = entry.function is function and not self._accounts
        is_free = is_the_entry or (path == self._trace.path and definition not in self.entered)
        if not is_free and (len(self._accounts) >= _DEEPEST or not self._can_pay(accounts, is_step)):
            self.refusals += 1
            return False
        self.entered.add(definition)
        self._active[definition] += 1
        self._accounts.append(None if is_free else accounts)
        return True

    def end(self, function: Function, events: int) -> None:
        """`events` are those of the call and of all its callees."""
        self._settle()
        self._active[function.definition] -= 1
        if accounts := self._accounts.pop():
            self._spent[accounts[2]] += events

    def _can_pay(self, accounts: _Accounts, is_step: bool) -> bool:
        allowance, entry, function = accounts
        spent, bonus = self._spent, _LOOP_BONUS if is_step else 1
        return spent[function] < allowance.per_function * bonus and (
            spent[allowance] < allowance.per_file * bonus or spent[entry] < allowance.per_entry * bonus
        )

    def _settle(self) -> None:
        events = len(self._trace.events)
        if self._accounts and (accounts := self._accounts[-1]):
            self._spent[accounts[0]] += events - self._settled
            self._spent[accounts[1]] += events - self._settled
        self._settled = events


def _allowance(entry: Entry, is_training: bool) -> _Allowance:
    if entry.sort in ("script", "hooks"):
        return _TRAINING_SCRIPT if is_training or entry.sort == "hooks" else _OTHER_SCRIPT
    return _TRAINING_FUNCTION if is_training else _OTHER_FUNCTION

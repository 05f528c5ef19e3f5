"""Decide which calls are followed, so that work stays in proportion to the source.

Each of the file's own functions is followed at least once. All other following draws on an allowance,
counted in events, which is far larger for code that trains than for code that only defines models.

Set-up can use up any allowance before the training loop is reached. So code that may be a whole program
also has a reserve for each function, which only the events of that function's own body draw on.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trainlint import syntax
from trainlint.interpreter.contexts import Entry
from trainlint.interpreter.events import Trace
from trainlint.interpreter.values import Call, Function, Value


@dataclass(frozen=True, eq=False)
class _Allowance:
    per_file: int  # shared by the entries of this sort
    per_entry: int  # what each may use in any case
    per_function: int  # after which one function is not followed again


class _Accounts(NamedTuple):
    """What the events of a call are charged to."""

    allowance: _Allowance
    entry: Entry
    function: object  # this one pays for the callees too
    reserve: object = None  # for a call past the allowance


_TRAINING_SCRIPT = _Allowance(12_000, 0, 2_000)
_OTHER_SCRIPT = _Allowance(2_000, 0, 1_000)
_TRAINING_FUNCTION = _Allowance(3_000, 300, 1_000)
_OTHER_FUNCTION = _Allowance(300, 0, 300)
_LOOP_BONUS = 3  # for calls in a loop of code that trains: they are the steps
_RESERVE_PER_SITE = 20  # what each place that calls a function adds to its reserve: enough for a wrapper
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
        self._reserves: dict[object, int] = defaultdict(int)
        self._sites: set[tuple[object, syntax.Syntax]] = set()  # those that have added to a reserve
        self._active: dict[syntax.Function, int] = defaultdict(int)
        self._accounts: list[_Accounts | None] = []  # for each open call, unless it is free
        self._settled = 0  # the events so far that have been put to accounts

    def begin(self, function: Function, call: Call) -> bool:
        """Whether to follow this call. If so, `end` must come after it."""
        definition, path, entry = function.definition, function.namespace.module.path, call.entry
        if self._active[definition] >= _SAME_FUNCTION_DEPTH:
            return False
        self._settle()
        if path in self.training_files or entry.path in self.training_files:
            self._training_entries.add(entry)
        is_training = entry in self._training_entries
        is_step = is_training and bool(call.loops)
        allowance = _allowance(entry, is_training)
        accounts = _Accounts(allowance, entry, (definition, is_step, allowance))
        is_the_entry = entry.function is function and not self._accounts
        is_free = is_the_entry or (path == self._trace.path and definition not in self.entered)
        if not is_free:
            can_pay = self._can_pay(accounts, is_step)
            if not can_pay and (path in self.training_files or self._may_be_a_program(entry)):
                accounts = accounts._replace(reserve=(definition, is_step))
                can_pay = self._has_reserve(accounts.reserve, call.syntax)
            if not can_pay or len(self._accounts) >= _DEEPEST:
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
            self._spent[accounts.function] += events

    def _can_pay(self, accounts: _Accounts, is_step: bool) -> bool:
        allowance, entry, function, _ = accounts
        spent, bonus = self._spent, _LOOP_BONUS if is_step else 1
        return spent[function] < allowance.per_function * bonus and (
            spent[allowance] < allowance.per_file * bonus or spent[entry] < allowance.per_entry * bonus
        )

    def _may_be_a_program(self, entry: Entry) -> bool:
        """A function may be run with no call in sight: by a launcher, or as a command."""
        function = entry.function
        if entry.sort != "function":
            return True
        return function is not None and (
            not function.definition.parameters or (function.decorated or function) in self._launched
        )

    @cached_property
    def _launched(self) -> set[Value]:
        """What the top level hands to outside code, as in `app.run(main)` or `spawn(worker)`."""
        script = self._trace.entries[0]
        calls = (each for each in self._trace.events[: script.end] if type(each) is Call and each.api)
        return {value for call in calls if type(call.syntax) is syntax.Call for value in call.given}

    def _has_reserve(self, reserve: object, site: syntax.Syntax) -> bool:
        if (reserve, site) not in self._sites:
            self._sites.add((reserve, site))
            self._reserves[reserve] += _RESERVE_PER_SITE
        return self._reserves[reserve] > 0

    def _settle(self) -> None:
        events = len(self._trace.events)
        if self._accounts and (accounts := self._accounts[-1]):
            self._spent[accounts.allowance] += events - self._settled
            self._spent[accounts.entry] += events - self._settled
            if accounts.reserve:
                self._reserves[accounts.reserve] -= events - self._settled
        self._settled = events


def _allowance(entry: Entry, is_training: bool) -> _Allowance:
    if entry.sort in ("script", "hooks"):
        return _TRAINING_SCRIPT if is_training or entry.sort == "hooks" else _OTHER_SCRIPT
    return _TRAINING_FUNCTION if is_training else _OTHER_FUNCTION

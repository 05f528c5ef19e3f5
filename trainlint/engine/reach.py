"""Who runs the code that a fix edits, as far as one trace shows. `agreement` sets the traces side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from trainlint import syntax
from trainlint.engine.loading import as_written, loaded_names, module_name
from trainlint.engine.results import Callee, FunctionKey, Reach, Target, Usage, Uses
from trainlint.facts.frames import frames_around
from trainlint.facts.libraries import is_from_absent_module
from trainlint.facts.program import Program, grouped
from trainlint.facts.source_code import names_in
from trainlint.findings import Fix, Place
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Entry, Frame, Loop, Node, Unrolled
from trainlint.interpreter.events import Write
from trainlint.interpreter.switches import skipped_block
from trainlint.interpreter.values import Call, Class, Function, Module, Partial, Unknown, Value

_RUNS = (Frame, Unrolled, Entry)  # each stands for one time through the code that lies directly in it


def entry_key(entry: Entry) -> FunctionKey | None:
    return entry.function.key if entry.function else None


def usage_of(program: Program) -> Usage:
    trace = program.trace
    frames = [each for each in program.events(Frame) if each.root.sort != "import"]
    unseen = {
        (target, entry_key(call.entry))
        for call in program.events(Call)
        if call.is_opaque and call.entry.sort != "import"
        for target in _possible_targets(program, call)
    }
    for definition in trace.never_entered:
        unseen.update((name, None) for name in _callable_names(definition))
    for at, decision in trace.decisions.items():
        if isinstance(at, syntax.If) and decision.entry.sort != "import":
            names = (name for each in skipped_block(at, decision) for name in _callable_names(each))
            unseen.update((name, entry_key(decision.entry)) for name in names)
    unseen.update((method, _class_key(each)) for each in trace.classes for method in _inherited(each))
    runs = {(each.function.key, entry_key(each.root)) for each in frames}
    for call in program.events(Call):
        if isinstance(call.callee, Class) and isinstance(call.syntax, syntax.Call):
            runs.update((_class_key(each), entry_key(call.entry)) for each in call.callee.lineage)
    loaded = loaded_names(program.path, as_written(program.read(program.path)))
    return Usage(
        Uses.of(runs), Uses.of(unseen), tuple(loaded.union(map(module_name, _handled_files(program))))
    )


def _handled_files(program: Program) -> Iterator[str]:
    """The modules that are read by computed names, and the scripts that are run with patched settings."""
    for call in program.events(Call):
        if call.function is None:  # such as `getattr(engine, task)` or `vars(train)`
            yield from (each.path for each in call.given if isinstance(each, Module))
    if any(isinstance(write.owner, Module) for write in program.events(Write)):
        yield from (each.path for each in program.events(Loop) if each.root.sort == "import")


def _class_key(of: Class) -> FunctionKey:
    return of.site


def _inherited(of: Class) -> Iterator[FunctionKey]:
    """A subclass that nothing in sight instantiates may be chosen by name, and run these."""
    for base in of.lineage[1:]:
        for each in base.definition.body if base.definition else ():
            if isinstance(each, syntax.Function) and each.name not in of.members.values:
                yield base.context.path, each.number


def _callable_names(code: syntax.Syntax) -> list[str]:
    return [spelling for name in names_in(code) for spelling in (name, f".{name}")]


def _possible_targets(program: Program, call: Call) -> Iterator[Target]:
    """The project's functions that a call which was not followed may run, by key or else by name."""
    handed = [] if call.wrapped else call.given  # the calls of a wrapper are followed
    for value in (call.callee, *handed):
        yield from (each.key for each in _functions(value))
    if call.receiver and call.method:
        # `self.model.train()` in the course of `Trainer.train` is another object's method.
        if not program.kind(call.receiver) and not _is_in_function_named(call, call.method):
            yield f".{call.method}"
    elif call.api and is_from_absent_module(call):
        yield call.api.rpartition(".")[2]
    elif isinstance(call.callee, Unknown) and call.callee.name:
        yield call.callee.name


def _functions(value: Value) -> list[Function]:
    found = (each.callee if isinstance(each, Partial) else each for each in options(value))
    return [each for each in found if isinstance(each, Function)]


def _is_in_function_named(node: Node, name: str) -> bool:
    return any(each.function.definition.name == name for each in frames_around(node))


class Runs:
    """The times that each statement runs: once for each followed call, and each pass of an unrolled loop."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._on_row: dict[str, dict[int, list[syntax.Syntax]]] = {}  # only for files that a fix edits

    def reach(self, fix: Fix, faults: Sequence[Node], *, suits_every_run: bool) -> Reach | None:
        """None if the top level runs the edited code in a way that asks for no such fix.

        `faults` are the events whose reports ask for `fix`.
        """
        asking = {context for fault in faults for context in fault.chain()}
        edited: set[FunctionKey] = set()
        callers: set[Callee] = set()
        dissenting: set[FunctionKey | None] = set()
        for site in fix.sites:
            runs = self._runs_of(site)
            for run in runs:
                if len(runs) > 1 and not suits_every_run and run not in asking:
                    dissenting.add(entry_key(run.root))
                frames = [run] if isinstance(run, Frame) else []
                frames += frames_around(run)
                edited.update(each.function.key for each in frames[:1])
                # An entry's function was judged with unknown arguments, so for any caller.
                callers.update(
                    _callee(each.function, is_edited=each is frames[0])
                    for each in frames
                    if each.function is not run.root.function
                )
        return None if None in dissenting else Reach(tuple(edited), tuple(callers), tuple(dissenting))

    def _runs_of(self, site: Place) -> set[Context]:
        """Those of the innermost statement in which `site` starts."""
        start = site.span[:2]
        runs = self._statements.get(site.path, {})
        if site.path not in self._on_row:
            self._on_row[site.path] = grouped(
                (row, statement)
                for statement in runs
                for row in range(statement.span[0], statement.span[2] + 1)
            )
        on_row = self._on_row[site.path].get(start[0], ())
        around = [each for each in on_row if each.span[:2] <= start < each.span[2:]]
        return runs[max(around, key=lambda each: each.span[:2])] if around else set()

    @cached_property
    def _statements(self) -> dict[str, dict[syntax.Syntax, set[Context]]]:
        """The statements of each file with their runs. A `def` runs when it is called."""
        met = {(each.context, each.statement) for each in self._program.trace.events}
        met.update((each, each.function.definition) for each in self._program.events(Frame))
        runs: dict[str, dict[syntax.Syntax, set[Context]]] = defaultdict(dict)
        for context, statement in met:
            run = context
            while not isinstance(run, _RUNS):
                run = run.context
            is_definition = isinstance(statement, (syntax.Function, syntax.Class))
            is_called = isinstance(run, Frame) and run.function.definition is statement
            if context.root.sort != "import" and (is_called or not is_definition):
                runs[context.path].setdefault(statement, set()).add(run)
        return runs


def _callee(function: Function, *, is_edited: bool) -> Callee:
    """Many objects have a `train` or a `step`, so a method goes by its name only if it is the edited one."""
    name, owner = function.definition.name, function.owner
    if owner and name == "__init__":
        return Callee(function.key, owner.name)
    if owner:
        return Callee(function.key, f".{name}" if is_edited else None)
    return Callee(function.key, name)

"""Uses of APIs that none of the declared versions still has."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.dependencies.environments import Declared
from trainlint.facts import Program
from trainlint.facts.versions.eras import keras_package
from trainlint.facts.versions.references import allows_for_absence, makers, patched_names, references
from trainlint.findings import Place
from trainlint.interpreter.values import Call
from trainlint.rules.versions.removed_api.removed import Removal, method_removals, name_removals


@dataclass(frozen=True)
class RemovedUse:
    at: Call | Place  # the call of a method, or the first unguarded use of a name
    name: str
    removal: Removal
    declared: Declared


def removed_names(program: Program) -> Iterator[RemovedUse]:
    for name, found in references(program, name_removals().keys()).items():
        declared = _lacking(program, name_removals()[name], program.path)
        if declared and name not in patched_names(program):
            ready = {each.site for each in found if allows_for_absence(program, each)}
            if unguarded := [each.place for each in found if each.site not in ready]:
                yield RemovedUse(min(unguarded), name, name_removals()[name], declared)


def removed_methods(program: Program) -> Iterator[RemovedUse]:
    for call in program.events(Call):
        if not (call.receiver and call.method in method_removals() and call.function is None):
            continue
        packages = {keras_package(name) for name in makers(call.receiver, "keras.Model") or ()}
        removal = method_removals()[call.method].get(packages.pop() or "") if len(packages) == 1 else None
        declared = _lacking(program, removal, call.context.path) if removal else None
        if removal and declared and not allows_for_absence(program, call):
            yield RemovedUse(call, call.method, removal, declared)


def _lacking(program: Program, removal: Removal, path: str) -> Declared | None:
    """The declarations that leave no version with the API."""
    if removal.unless_declared and program.declarations.declared(removal.unless_declared, path):
        return None
    for distribution, versions in removal.missing_in:
        if declared := program.declarations.declared(distribution, path):
            return declared if declared.versions.within(versions) else None
    return None

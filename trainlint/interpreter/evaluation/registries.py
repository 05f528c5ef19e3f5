"""Fill the dicts that definitions add themselves to, through a decorator or `__init_subclass__`.

Imported definitions wait until they are read, and nothing reads a registered class by its name. So the first
look-up in such a dict runs the definitions that may register themselves, in all that the script imports.
"""

from collections.abc import Iterator

from trainlint import syntax
from trainlint.interpreter.evaluation.imports import module_at, module_member, modules_on_path, run_module
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.layout import folder_of
from trainlint.interpreter.values import Api, Container, Module, Unknown

# Each script of a large library would otherwise read all of the library.
_MAX_MODULES = 400
_LOADERS = frozenset({"__import__", "import_module", "iter_modules", "walk_packages"})


def fill_registry(machine: Machine, table: Container) -> None:
    """Before a look-up in the dict `table`, run the definitions that may add to it."""
    if table.entry.kind != "import" or machine.context.root.kind == "import" or not _was_made_empty(table):
        return
    if table in machine.registries:
        return
    machine.registries.add(table)
    # What a library file imports says little about what its users have registered.
    is_script = machine.project.summary(machine.trace.path).is_script
    if not (is_script and _run_registrations(machine, _has_subclass_hook(machine, table))):
        table.loose.append(Unknown())


def _was_made_empty(table: Container) -> bool:
    match table.syntax:
        case syntax.Mapping(entries=[]) | syntax.Call(arguments=[], keywords=[]):
            return True
    return False


def _has_subclass_hook(machine: Machine, table: Container) -> bool:
    body = machine.project.summary(table.context.path).body
    return any(type(made) is syntax.Class and "__init_subclass__" in made.declared for made in body)


def _run_registrations(machine: Machine, with_subclasses: bool) -> bool:
    """Run the definitions that may register themselves. Return whether all imported modules were read."""
    if with_subclasses not in machine.registered:
        modules = _imported_modules(machine)
        machine.registered[with_subclasses] = len(modules) <= _MAX_MODULES
        for module in modules[1:_MAX_MODULES]:
            _run_module_registrations(machine, module, with_subclasses)
    return machine.registered[with_subclasses]


def _run_module_registrations(machine: Machine, module: Module, with_subclasses: bool) -> None:
    summary = machine.project.summary(module.path)
    if summary.is_script:  # it may call `register(Net)`
        run_module(machine, module)
    for statement in summary.body:
        if type(statement) is syntax.Class or type(statement) is syntax.Function:
            marks = statement.decorators
            if with_subclasses and type(statement) is syntax.Class:
                marks = [*marks, *statement.bases]
            if any(_is_from_project(machine, module, mark) for mark in marks):
                module_member(machine, module, statement.name)


def _is_from_project(machine: Machine, module: Module, mark: syntax.Expression) -> bool:
    while isinstance(mark, (syntax.Attribute, syntax.Call, syntax.Subscript)):
        mark = mark.callee if isinstance(mark, syntax.Call) else mark.base
    root = module_member(machine, module, mark.name) if type(mark) is syntax.Name else None
    return root is not None and type(root) not in (Api, Unknown)


def _imported_modules(machine: Machine) -> list[Module]:
    """The script, and then the project's files that importing it runs, nearest first."""
    found = [module_at(machine, machine.trace.path)]
    seen = set(found)
    for module in found:
        if len(found) > _MAX_MODULES:
            break
        for other in _imported_by(machine, module):
            if other not in seen and other.path.endswith(".py"):
                seen.add(other)
                found.append(other)
    return found


def _imported_by(machine: Machine, module: Module) -> Iterator[Module]:
    summary = machine.project.summary(module.path)
    for statement in _imports_in(summary.body):
        yield from modules_on_path(machine, module.path, statement)
    folder = folder_of(module.path)
    if folder and not _LOADERS.isdisjoint(summary.mentioned):  # a package that imports all of its files
        yield from (module_at(machine, path) for path in machine.project.files_under(folder))


def _imports_in(block: list[syntax.Statement]) -> Iterator[syntax.Import]:
    for statement in block:
        if type(statement) is syntax.Import:
            yield statement
        elif type(statement) is syntax.If or type(statement) is syntax.Try:
            yield from _imports_in([*statement.body, *statement.otherwise])

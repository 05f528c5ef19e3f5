"""Find the class or function that a string of a configuration names."""

import posixpath

from trainlint import syntax
from trainlint.interpreter.evaluation.attributes import get_attribute
from trainlint.interpreter.evaluation.imports import module_at, module_member, module_named
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.layout import is_test_file
from trainlint.interpreter.values import Class, Value

_MAX_FILES = 400  # searched for a bare name; as many as for a registry


def locate(machine: Machine, dotted: str, at: syntax.Syntax) -> Value:
    """The class or function with the name `dotted`, such as "torch.optim.Adam", or the script's "Net"."""
    first, *others = dotted.split(".") if "." in dotted else ("__main__", dotted)
    if not all(name.isidentifier() for name in (first, *others)):
        return machine.unknown(at)
    script = machine.trace.path
    is_script = first == "__main__" or f"/{script}".endswith(f"/{first}.py")
    found = module_at(machine, script) if is_script else module_named(machine, first)
    for name in others:
        found = found and get_attribute(machine, found, name, at)
    return found or machine.unknown(at)


def class_named(machine: Machine, name: str) -> Class | None:
    """The project's class `name`, if no other of that name is as near to the script."""
    if not (name.isidentifier() and name[0].isupper()):
        return None

    def nearness(path: str) -> int:
        return posixpath.commonprefix([path, machine.trace.path]).count("/")

    project = machine.project
    files = (path for path in project.files_under("") if path.endswith(".py") and not is_test_file(path))
    homes = [
        path
        for path in sorted(files, key=nearness, reverse=True)[:_MAX_FILES]
        if (position := (summary := project.summary(path)).declared.get(name)) is not None
        if type(summary.body[position]) is syntax.Class
    ]
    if not homes or (homes[1:] and nearness(homes[0]) == nearness(homes[1])):
        return None
    found = module_member(machine, module_at(machine, homes[0]), name)
    return found if type(found) is Class else None

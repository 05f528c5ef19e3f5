"""Whether a program is Python 2, where `/` rounds integers down and `zip`, `map` and `filter` give lists."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from trainlint import syntax
from trainlint.interpreter.layout import folder_above, folder_of
from trainlint.interpreter.project import Project
from trainlint.sources import python_version


class Dialect:
    """Of the program that starts in the file at `path`. It costs a parse, so ask only where it matters."""

    def __init__(self, project: Project, path: str) -> None:
        self._project, self._path = project, path

    @cached_property
    def is_python_2(self) -> bool:
        """One Python runs a file and all that it imports. The nearest file that needs a version decides."""
        files, seen = [self._path], {self._path}
        for path in files:
            if version := python_version(self._project.read(path)):
                return version == 2
            for module in self._imported_by(path):
                if module.endswith(".py") and module not in seen:
                    seen.add(module)
                    files.append(module)
        return False

    def operator(self, symbol: str, operands: Iterable[object], at: syntax.Syntax) -> str:
        """Python 3's symbol for what `symbol` does at `at` to these numbers: `//` for Python 2's `7 / 2`."""
        is_classic = (
            symbol == "/" and all(isinstance(operand, int) for operand in operands) and self.is_python_2
        )
        return "//" if is_classic and not self._has_future("division", at.file.source.path) else symbol

    def implicit_relative(self, name: str, importer: str, absolute: str | None) -> str | None:
        """The module beside `importer` that Python 2 takes for `import name`, before the `absolute` one."""
        beside = self._project.find_member(folder_above(importer, 1), name)
        if beside is None or beside in (absolute, importer) or not beside.endswith(".py"):
            return None
        return beside if self.is_python_2 and not self._has_future("absolute_import", importer) else None

    def _has_future(self, feature: str, path: str) -> bool:
        return any((line.module, line.member) == ("__future__", feature) for line in self._imports(path))

    def _imports(self, path: str) -> list[syntax.Import]:
        """Those that always run. One in a `try` or a function may never succeed."""
        return [line for line in self._project.summary(path).body if type(line) is syntax.Import]

    def _imported_by(self, path: str) -> Iterator[str]:
        project = self._project
        for statement in self._imports(path):
            first, *others = statement.module.split(".")
            if statement.level:
                module = project.find_member(folder_above(path, statement.level), first)
            elif project.catalogue.is_framework(first):
                continue
            else:
                module = project.find_package(first, path, {"sys", "path"} <= project.summary(path).mentioned)
            for name in (*others, statement.member, None):
                if module is None:
                    break
                yield module
                folder = folder_of(module)
                module = project.find_member(folder, name) if name and folder is not None else None

"""The versions that a project declares. Files are read when first asked about."""

import posixpath
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from trainlint.dependencies.environments import Declared, Environment, any_of
from trainlint.dependencies.formats import Format, format_of
from trainlint.dependencies.listing import PYTHON, Declaration, Include, Listing
from trainlint.sources import Problem, Source


class Declarations:
    """Answers questions about versions from `paths`, the project's dependency files.

    `read` is also asked for the files that these include with `-r` or `-c`, whatever their names.
    """

    def __init__(self, paths: Iterable[str], read: Callable[[str], Source]) -> None:
        self.paths = frozenset(paths)
        self._read = read
        self._listings: dict[str, Listing] = {}
        self._environments: dict[str, list[Environment]] = {}
        self._declared: dict[tuple[str, str], Declared | None] = {}
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        for path in sorted(self.paths):
            self._by_folder[_folder_served(path)].append(path)

    def declared(self, distribution: str, code_path: str) -> Declared | None:
        """The versions that a code file may run with, by the nearest folder above it that declares any."""
        folder = posixpath.dirname(code_path)
        if (distribution, folder) not in self._declared:
            found = any_of(
                environment.declared(distribution)
                for path in self._by_folder.get(folder, [])
                if not self._is_locked(path, distribution)
                for environment in self.environments(path)
            )
            if found is None and posixpath.dirname(folder) != folder:
                found = self.declared(distribution, folder)
            self._declared[distribution, folder] = found
        return self._declared[distribution, folder]

    def in_file(self, path: str) -> tuple[Declaration, ...]:
        """What a dependency file itself declares. Empty for any other file."""
        declarations = self._listing(path).declarations if path in self.paths else []
        return tuple(replace(declaration, constraint=_only_constrains(path)) for declaration in declarations)

    def includes(self, path: str) -> tuple[Include, ...]:
        """The `-r` and `-c` lines of a dependency file."""
        return tuple(self._listing(path).includes)

    def environments(self, path: str) -> list[Environment]:
        """The ways to install a dependency file: as it is, or with one extra or group."""
        if path in self.paths and path not in self._environments:
            declarations = self._with_includes(path)
            if all(declaration.distribution != PYTHON for declaration in declarations):
                project = posixpath.join(_folder_served(path), "pyproject.toml")
                declarations += [
                    declaration for declaration in self.in_file(project) if declaration.distribution == PYTHON
                ]
            self._environments[path] = [
                Environment(declaration for declaration in declarations if declaration.group in (None, group))
                for group in dict.fromkeys([None, *(declaration.group for declaration in declarations)])
            ]
        return self._environments.get(path, [])

    def problems(self, path: str) -> tuple[Problem, ...]:
        """The first error in the dependency file at `path`, if any. An installer stops there too."""
        listing = self._listing(path)
        problems = list(listing.problems)
        for include in listing.includes:
            if include.target not in self.paths:  # else it has a report of its own
                causes = self._listing(include.target).problems
                problems += [
                    Problem(include.place.span, f"{include.target}: {cause.message}") for cause in causes
                ]
        return tuple(sorted(problems, key=lambda problem: problem.span)[:1])

    def _listing(self, path: str) -> Listing:
        if path not in self._listings:
            from trainlint.dependencies.readers import read_listing  # the parsers are slow to import

            self._listings[path] = read_listing(self._read(path), format_of(path) or Format.REQUIREMENTS)
        return self._listings[path]

    def _with_includes(self, path: str) -> list[Declaration]:
        declarations: list[Declaration] = []
        pending = deque([(path, _only_constrains(path))])
        seen = set(pending)
        while pending:
            current, constraint = pending.popleft()
            listing = self._listing(current)
            declarations += [
                replace(declaration, constraint=constraint) for declaration in listing.declarations
            ]
            for include in listing.includes:
                if (include.target, include.constraint) not in seen:
                    seen.add((include.target, include.constraint))
                    pending.append((include.target, include.constraint))
        return declarations

    def _is_locked(self, path: str, distribution: str) -> bool:
        """Whether a lock file generated from `path` pins `distribution`."""
        if format_of(path) is Format.PYPROJECT:
            siblings = self._by_folder[_folder_served(path)]
            locks = [sibling for sibling in siblings if format_of(sibling) is Format.TOML_LOCK]
        else:
            locks = [path.removesuffix(".in") + ".txt"] if path.endswith(".in") else []
        return any(
            declaration.distribution == distribution for lock in locks for declaration in self.in_file(lock)
        )


def _only_constrains(path: str) -> bool:
    return "constraints" in posixpath.basename(path).lower()


def _folder_served(path: str) -> str:
    """The folder whose code `path` applies to. For `requirements/dev.txt`, that is the parent."""
    folder = posixpath.dirname(path)
    return posixpath.dirname(folder) if posixpath.basename(folder).lower() == "requirements" else folder

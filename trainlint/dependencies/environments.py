"""Declarations that are installed together, and what they allow on each machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import and_, methodcaller, not_, or_

from trainlint.dependencies.listing import PYTHON, Declaration
from trainlint.dependencies.versions import Versions

_PYTHONS = ("2.7", *(f"3.{minor}" for minor in range(4, 21)))
_PLATFORM_KEYS = ("sys_platform", "platform_system", "os_name", "platform_machine")
_PLATFORMS = (
    ("linux", "Linux", "posix", "x86_64"),
    ("linux", "Linux", "posix", "aarch64"),
    ("darwin", "Darwin", "posix", "x86_64"),
    ("darwin", "Darwin", "posix", "arm64"),
    ("win32", "Windows", "nt", "AMD64"),
)


@dataclass(frozen=True)
class Machine:
    """What markers are evaluated against, so that results never depend on where trainlint runs."""

    platform: tuple[str, ...]
    python: str

    def installs(self, declaration: Declaration) -> bool:
        try:
            return declaration.marker is None or declaration.marker.evaluate(self._marker_values)
        except (ValueError, KeyError):  # a comparison that PEP 508 leaves undefined
            return False

    @cached_property
    def _marker_values(self) -> dict[str, str]:
        return {
            **dict(zip(_PLATFORM_KEYS, self.platform, strict=True)),
            **dict.fromkeys(("python_full_version", "implementation_version"), f"{self.python}.99"),
            **dict.fromkeys(("platform_release", "platform_version"), "0"),
            "python_version": self.python,
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
        }


@dataclass(frozen=True)
class Declared:
    """The versions of one distribution that may get installed, and the declarations that say so."""

    versions: Versions
    declarations: tuple[Declaration, ...]

    def __or__(self, other: Declared) -> Declared:
        declarations = tuple(dict.fromkeys(self.declarations + other.declarations))
        return Declared(self.versions | other.versions, declarations)

    def __str__(self) -> str:
        return " and ".join(dict.fromkeys(f"`{declaration}`" for declaration in self.declarations))

    @property
    def is_conda_build(self) -> bool:
        """Whether conda installs the package. Python itself does not count: it takes the same wheels."""
        return any(
            declaration.by_conda and declaration.distribution != PYTHON for declaration in self.declarations
        )

    @property
    def installed(self) -> bool:
        """Whether anything installs the package, as opposed to only constraining its version."""
        return not all(declaration.constraint for declaration in self.declarations)


def any_of(choices: Iterable[Declared | None]) -> Declared | None:
    """The union of `choices`, or None if there are none."""
    distinct = list(dict.fromkeys(filter(None, choices)))
    return reduce(or_, distinct) if distinct else None


class Environment:
    """A file with all that it includes, or a project with one of its extras or groups."""

    def __init__(self, declarations: Iterable[Declaration]) -> None:
        self._by_distribution: dict[str, list[Declaration]] = defaultdict(list)
        for declaration in declarations:
            self._by_distribution[declaration.distribution].append(declaration)

    @property
    def repeated(self) -> list[str]:
        """The distributions that have several declarations."""
        return [name for name, declarations in self._by_distribution.items() if len(declarations) > 1]

    @cached_property
    def _platforms(self) -> list[list[Machine]]:
        """For each platform, a machine for each Python that the declarations allow."""
        wanted = [declaration.versions for declaration in self._by_distribution.get(PYTHON, [])]
        pythons = [
            python for python in _PYTHONS if all(versions.overlaps(f"=={python}.*") for versions in wanted)
        ]
        return [[Machine(platform, python) for python in pythons or _PYTHONS] for platform in _PLATFORMS]

    def declared(self, distribution: str) -> Declared | None:
        """The versions of `distribution` that any platform and Python may get."""
        if distribution not in self._by_distribution:
            return None
        return any_of(self._on(machine, distribution) for machines in self._platforms for machine in machines)

    def forced_into(self, *ranges: tuple[str, str]) -> list[Declared] | None:
        """The declarations that confine each (distribution, specifiers) pair of `ranges`.

        None unless they all do so on some platform, for every allowed Python.
        """
        return self._forced({name: methodcaller("within", specifiers) for name, specifiers in ranges})

    def contradiction(self, distribution: str) -> Declared | None:
        """The declarations that leave no version of `distribution` on some platform, for any Python."""
        forced = self._forced({distribution: not_})
        return forced[0] if forced else None

    def _forced(self, tests: Mapping[str, Callable[[Versions], bool]]) -> list[Declared] | None:
        def passing(machine: Machine) -> list[Declared]:
            found = ((self._on(machine, name), test) for name, test in tests.items())
            return [declared for declared, test in found if declared and test(declared.versions)]

        if self._by_distribution.keys() >= tests.keys():
            for machines in self._platforms:
                if all(len(passing(machine)) == len(tests) for machine in machines):
                    return passing(machines[-1])
        return None

    def _on(self, machine: Machine, distribution: str) -> Declared | None:
        applying = tuple(filter(machine.installs, self._by_distribution.get(distribution, [])))
        return _combine(applying) if applying else None


@lru_cache(maxsize=1024)
def _combine(declarations: tuple[Declaration, ...]) -> Declared:
    """All lines for one build must hold. Two builds overwrite each other, so either may win."""
    builds: dict[str, list[Versions]] = defaultdict(list)
    for declaration in declarations:
        builds[declaration.build].append(declaration.versions)
    return Declared(reduce(or_, (reduce(and_, ranges) for ranges in builds.values())), declarations)

"""Sets of versions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


@dataclass(frozen=True)
class Versions:
    """The versions that meet any of the options."""

    options: frozenset[SpecifierSet]

    @classmethod
    def of(cls, *options: str | SpecifierSet) -> Versions:
        """The versions that meet any of `options`. Raises `InvalidSpecifier`, a `ValueError`."""
        return cls(frozenset(SpecifierSet(str(option)) for option in options))

    def __and__(self, other: Versions) -> Versions:
        both = (mine & theirs for mine in self.options for theirs in other.options)
        return Versions(frozenset(filter(_can_be_met, both)))

    def __or__(self, other: Versions) -> Versions:
        return Versions(self.options | other.options)

    def __bool__(self) -> bool:
        return any(map(_can_be_met, self.options))

    def __str__(self) -> str:
        return " or ".join(sorted(map(str, self.options)))

    def overlaps(self, specifiers: str) -> bool:
        """Whether one of the versions meets `specifiers`."""
        return True in _verdicts(self, specifiers)

    def within(self, specifiers: str) -> bool:
        """Whether there are versions, and all meet `specifiers`."""
        return _verdicts(self, specifiers) == {True}


ANY_VERSION = Versions.of("")


@lru_cache(maxsize=4096)
def _verdicts(versions: Versions, specifiers: str) -> frozenset[bool]:
    """For samples of `versions`, whether each meets `specifiers`. A pre-release counts as its release."""
    wanted = SpecifierSet(specifiers)
    return frozenset(
        wanted.contains(probe.base_version)
        for option in versions.options
        for probe in _probes(option & wanted)
        if option.contains(probe, prereleases=True)
    )


def _can_be_met(specifiers: SpecifierSet) -> bool:
    return any(specifiers.contains(probe, prereleases=True) for probe in _probes(specifiers))


def _probes(specifiers: SpecifierSet) -> set[Version]:
    """A version on each bound and one in each gap between bounds, which together stand for all."""
    probes = {Version("0")}
    for specifier in specifiers:
        try:
            bound = Version(specifier.version.removesuffix(".*"))
        except InvalidVersion:  # `===` takes any text
            continue
        *leading, last = bound.release
        after_wildcard = ".".join(map(str, (*leading, last + 1)))
        probes |= {bound, *map(Version, (bound.base_version, f"{bound.base_version}.0.0.1", after_wildcard))}
    return probes

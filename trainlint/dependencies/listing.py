"""What one dependency file says."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trainlint.dependencies.builds import DISTRIBUTION_OF_BUILD
from trainlint.dependencies.versions import Versions
from trainlint.findings import Place
from trainlint.sources import Problem

if TYPE_CHECKING:
    from packaging.markers import Marker


PYTHON = "python"  # the interpreter is declared like a distribution


@dataclass(frozen=True)
class Declaration:
    """One requirement, such as `torch>=2.0`."""

    name: str  # as written
    versions: Versions
    place: Place
    marker: Marker | None = None
    group: str | None = None  # the extra or dependency group that installs it
    constraint: bool = False  # it limits the version, but installs nothing
    by_conda: bool = False

    @property
    def build(self) -> str:
        """The normalised package name: `tensorflow-gpu` for `TensorFlow_GPU`."""
        from packaging.utils import canonicalize_name  # slow to import, and every run imports this module

        return canonicalize_name(self.name)

    @property
    def distribution(self) -> str:
        """`tensorflow` for `TensorFlow_GPU`."""
        return DISTRIBUTION_OF_BUILD.get(self.build, self.build)

    def __str__(self) -> str:
        return f"{self.name}{self.versions}"


@dataclass(frozen=True)
class Include:
    """A `-r` or `-c` line."""

    target: str  # relative to the project root
    place: Place
    constraint: bool


@dataclass
class Listing:
    """The parsed contents of one dependency file."""

    declarations: list[Declaration] = field(default_factory=list)
    includes: list[Include] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

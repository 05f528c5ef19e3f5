"""The pairs of versions that `conflicts.toml` lists."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from trainlint.api.versions import Record, read_toml


class Conflict(Record, frozen=True):
    """Every version of `subject` in its range fails with every version of `other` in its range."""

    subject: tuple[str, str]  # a distribution and a range
    other: tuple[str, str]
    consequence: str
    remedy: str
    source: str
    wheels_only: bool = False  # conda's builds may differ


class _File(Record, frozen=True):
    conflicts: list[Conflict]
    first_wheels: dict[str, dict[str, str]]
    torch_for_torchvision: dict[str, str]
    jaxlib_releases: str


@cache
def conflicts() -> tuple[Conflict, ...]:
    """Every known conflict. Of those for one pair of distributions, the first that applies is reported."""
    file = read_toml(Path(__file__).with_suffix(".toml"), _File)
    return (*file.conflicts, *_missing_wheels(file), *_unmatched_torchvision(file), *_newer_jaxlib(file))


def _missing_wheels(file: _File) -> Iterator[Conflict]:
    for name, firsts in file.first_wheels.items():
        for python, first in firsts.items():
            yield Conflict(
                (name, f"<{first}"),
                ("python", f">={python}"),
                "no wheel exists for that Python, so pip cannot install it",
                f"Declare `{name}>={first}`, or a Python older than {python}",
                f"`pip index versions {name} --python-version {python} --only-binary :all:`",
                wheels_only=True,
            )


def _unmatched_torchvision(file: _File) -> Iterator[Conflict]:
    for vision, torch in file.torch_for_torchvision.items():
        for vision_range, torch_range in (f">={vision}", f"<{torch}"), (f">=0.4.2,<{vision}", f">={torch}"):
            yield Conflict(
                ("torchvision", vision_range),
                ("torch", torch_range),
                "each torchvision is built for one PyTorch, and does not install or load beside another",
                f"Declare a matching pair, such as torchvision {vision} with torch {torch}",
                "https://github.com/pytorch/vision/blob/main/README.md",
                wheels_only=True,
            )


def _newer_jaxlib(file: _File) -> Iterator[Conflict]:
    for release in file.jaxlib_releases.split():
        yield Conflict(
            ("jax", f">=0.3,<{release}"),
            ("jaxlib", f">={release}"),
            "importing JAX raises `RuntimeError` when jaxlib is the newer of the two",
            "Declare the same version for both",
            "`check_jaxlib_version` in jax/_src/lib/__init__.py",
        )

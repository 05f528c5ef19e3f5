from trainlint.dependencies.versions import Versions
from trainlint.rules.versions.discontinued_framework import discontinued
from trainlint.rules.versions.incompatible_versions.conflicts import conflicts
from trainlint.rules.versions.removed_api.removals import (
    argument_removals,
    environment_removals,
    method_removals,
    name_removals,
)

ALL_REMOVALS = [
    *name_removals().values(),
    *environment_removals().values(),
    *(row for rows in argument_removals().values() for row in rows.values()),
    *(row for rows in method_removals().values() for row in rows.values()),
]


def test_every_row_cites_a_source():
    assert [row for row in (*ALL_REMOVALS, *conflicts(), *discontinued().values()) if not row.source] == []


def test_every_range_holds_a_version():
    ranges = {each for row in ALL_REMOVALS for each in row.missing_in}
    ranges |= {each for row in conflicts() for each in (row.subject, row.other)}
    assert [each for each in ranges if not Versions.of(each[1])] == []


def test_each_torchvision_conflicts_with_every_torch_but_its_own(project):
    def clash(vision, torch):
        pins = project({"requirements.txt": f"torchvision=={vision}\ntorch=={torch}"})
        [environment] = pins.environments("requirements.txt")
        return any(environment.forced_into(row.subject, row.other) for row in conflicts())

    pairs = {"0.5.0": "1.4.0", "0.8.2": "1.7.1", "0.14.1": "1.13.1", "0.15.2": "2.0.1", "0.18.1": "2.3.1"}
    working = [(vision, torch) for vision in pairs for torch in pairs.values() if not clash(vision, torch)]
    assert working == list(pairs.items())
    assert not clash("0.20.1", "2.5.1")

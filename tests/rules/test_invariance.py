"""Verdicts follow a program's meaning, whatever its names, imports and layout."""

from collections import Counter

import pytest
from fixture_projects import all_fixtures, findings
from transforms import TRANSFORMS, variant

pytestmark = pytest.mark.slow


def verdicts(fixture, files):
    return Counter(name for _, _, name in findings(fixture.root, files, fixture.rule))


@pytest.mark.parametrize("fixture", all_fixtures(), ids=lambda fixture: fixture.id)
def test_every_fixture_keeps_its_verdicts(fixture):
    original = verdicts(fixture, fixture.read())
    for name in TRANSFORMS:
        if files := variant(fixture, name):
            listing = "\n".join(f"# {path}\n{text}" for path, text in files.items())
            assert verdicts(fixture, files) == original, f"{name} of {fixture.id}:\n{listing}"

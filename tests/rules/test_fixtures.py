"""Every mark in a fixture is met, and nothing else is reported."""

import pytest
from fixture_projects import KINDS, all_fixtures, findings, marks

from trainlint.registry import all_rules

FIXTURES = all_fixtures()


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.id)
def test_findings_are_the_marked_ones(fixture):
    files = fixture.read()
    expected = marks(files)
    if fixture.kind == "faulty":
        assert fixture.rule in {name for _, _, name in expected}, "a faulty fixture must mark its fault"
    else:
        assert not expected, "a correct fixture has no marks"
    assert findings(fixture.root, files, fixture.rule) == expected


def test_every_rule_has_both_kinds_of_fixture():
    needed = {(rule.name, kind) for rule in all_rules().values() if rule.check for kind in KINDS}
    assert needed
    assert needed - {(fixture.rule, fixture.kind) for fixture in FIXTURES} == set()

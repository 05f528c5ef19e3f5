"""The examples on each rule's page, and on the page about adding one, get the verdicts that it claims."""

import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest
from fixture_projects import findings
from rule_examples import documented

from trainlint import registry

CHECKOUT = Path(__file__).parents[2]
GUIDE = (CHECKOUT / "docs/adding-a-rule.md").read_text(encoding="utf-8")


def reported(program, rule_name, folder):
    files = {"train.py": program} if isinstance(program, str) else program
    return [name for _, _, name in findings(folder, files, rule_name)]


@pytest.mark.parametrize(
    "rule", [rule for rule in registry.all_rules().values() if rule.check], ids=lambda rule: rule.name
)
def test_the_example_is_reported_and_its_replacement_is_clean(rule, tmp_path):
    faulty, mended = (reported(each, rule.name, tmp_path) for each in documented(rule.code))
    assert set(faulty) == {rule.name}
    assert mended == []


@pytest.fixture
def guide_rule(tmp_path_factory, monkeypatch):
    """Registers the rule that the guide shows, for one test."""
    [code] = [block for block in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL) if "@rule(" in block]
    file = tmp_path_factory.mktemp("guide") / "copy_per_step.py"
    file.write_text(code, encoding="utf-8")
    others = {key: rule for key, rule in registry.all_rules().items() if key != "TL699"}
    monkeypatch.setattr(registry, "_RULES", others)
    runpy.run_path(str(file))
    registry.all_rules.cache_clear()
    yield registry.all_rules()["TL699"]
    registry.all_rules.cache_clear()


def test_the_rule_in_the_guide_works_on_its_own_examples(guide_rule, tmp_path):
    faulty, mended = (reported(each, guide_rule.name, tmp_path) for each in documented(guide_rule.code))
    assert (faulty, mended) == ([guide_rule.name], [])


def test_the_guide_names_questions_that_exist():
    named = re.findall(r"`api\.(\w+)\.(\w+)", GUIDE)
    assert named
    assert [name for topic, name in named if not hasattr(import_module(f"trainlint.api.{topic}"), name)] == []

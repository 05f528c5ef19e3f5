"""What the layers in `.importlinter` cannot say: who uses a fact, and what a rule may not work out itself."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

from trainlint.registry import all_rules

PACKAGE = Path(__file__).parents[1] / "trainlint"

# An attribute of the trace, and where it may be read. `Program` lies below `order`, and indexes the events.
PRIVATE_TO = {
    "index": ("trainlint.facts.order.", "trainlint.facts.program"),
    "is_opaque": ("trainlint.facts.objects.",),
}


@cache
def modules():
    """The syntax tree of each module under `api`, `facts` and `rules`, by its dotted name."""
    paths = (
        path for folder in ("api", "facts", "rules") for path in sorted((PACKAGE / folder).rglob("*.py"))
    )
    return {dotted(path): ast.parse(path.read_bytes()) for path in paths}


def dotted(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def definitions(trees):
    """For each top-level name, as (module, name), the names that it uses. An import uses its original."""
    uses = defaultdict(set)
    for module, tree in trees.items():
        imported = {}
        for statement in tree.body:
            if isinstance(statement, ast.ImportFrom):
                for alias in statement.names:
                    uses[module, alias.asname or alias.name].add((statement.module, alias.name))
                    imported[alias.asname or alias.name] = f"{statement.module}.{alias.name}"
                continue
            nodes = list(ast.walk(statement))
            members = {  # `name` in `from package import module; module.name`
                (imported[node.value.id], node.attr)
                for node in nodes
                if isinstance(node, ast.Attribute) and imported.get(getattr(node.value, "id", None)) in trees
            }
            names = [node for node in nodes if isinstance(node, ast.Name)]
            stored = [name.id for name in names if isinstance(name.ctx, ast.Store)]
            for defined in [statement.name] if hasattr(statement, "name") else stored:
                uses[module, defined].update(members, ((module, name.id) for name in names))
    return uses


def rules_served(trees, checks):
    """For each module, the codes of the rules whose check reaches one of its definitions."""
    uses, served = definitions(trees), defaultdict(set)
    for code, check in checks.items():
        pending, reached = [check], {check}
        while pending:
            further = uses.get(pending.pop(), set()) - reached
            reached |= further
            pending += further
        for module, _ in reached:
            served[module].add(code)
    return served


def with_too_few_rules(trees, checks, wanted):
    """The modules that have code, are `wanted`, and serve fewer than two rules."""
    served = rules_served(trees, checks)
    return {
        module: sorted(served[module])
        for module, tree in trees.items()
        if wanted(module) and len(served[module]) < 2
        if not all(isinstance(statement, ast.Expr) for statement in tree.body)
    }


def built_in_checks():
    return {
        code: (rule.check.__module__, rule.check.__name__) for code, rule in all_rules().items() if rule.check
    }


def reads_of(tree, attribute):
    """The rows that read `x.attribute` and do not call it, as `list.index(item)` does."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return [
        node.lineno
        for node in nodes
        if isinstance(node, ast.Attribute) and node.attr == attribute and node not in called
    ]


def test_each_module_of_facts_and_each_that_a_family_shares_serves_two_rules_or_more():
    def is_common(name):
        return ".facts." in name or ".shared." in name

    assert with_too_few_rules(modules(), built_in_checks(), is_common) == {}


def test_a_fact_with_one_rule_is_caught_behind_a_re_export():
    sources = {
        "facts.both": "def shared(): ...",
        "facts.one": "def private(): ...",
        "api": "from facts.both import shared\nfrom facts.one import private",
        "first": "from api import private, shared\ndef check(): private(shared())",
        "second": "from api import private, shared\ndef check(): shared()",
    }
    trees = {name: ast.parse(text) for name, text in sources.items()}
    checks = {"A": ("first", "check"), "B": ("second", "check")}
    assert with_too_few_rules(trees, checks, lambda name: name.startswith("facts")) == {"facts.one": ["A"]}


def test_a_name_is_followed_through_its_imported_module():
    sources = {
        "facts.used": "def question(): ...",
        "facts.unused": "def question(): ...",
        "rule": "from facts import unused, used\ndef check(): used.question()",
    }
    trees = {name: ast.parse(text) for name, text in sources.items()}
    assert set(rules_served(trees, {"A": ("rule", "check")})) & set(sources) == {"facts.used", "rule"}


@pytest.mark.parametrize(("attribute", "owners"), PRIVATE_TO.items())
def test_only_its_primitive_reads_positions_or_tests_for_unknown_calls(attribute, owners):
    readers = {module: rows for module, tree in modules().items() if (rows := reads_of(tree, attribute))}
    inside = {module for module in readers if module.startswith(owners)}
    assert inside, "the primitive itself no longer reads it, so this test looks for the wrong name"
    assert {module: rows for module, rows in readers.items() if module not in inside} == {}

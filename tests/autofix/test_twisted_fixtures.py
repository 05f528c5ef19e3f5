"""No fix harms a fixture that has gained a second caller, a later reader or a value of another type."""

import ast
import difflib
import json
import random
from collections import Counter

import pytest
from fix_changes import changes, edited, parsed
from fixture_projects import all_fixtures
from name_flow import FUNCTIONS, IMPORTS, binds, is_imported, nodes
from transforms import transformed
from twists import Plain, twists_of, with_twists

from trainlint import engine
from trainlint.engine.request import Request
from trainlint.registry import all_rules

pytestmark = pytest.mark.slow

SEED = 0
DRAWS = 99  # from the variants of each twist of each program
LIFTING = "statement-to-module"
OTHER_SHAPES = ("statement-to-helper", "body-to-helper", "body-to-method", "body-to-module", "main")
RULES = [rule for rule in all_rules().values() if rule.fix]


def fixes(root, files, rule):
    """Each fix that the rule offers, safe or not, with the place of a finding that it mends."""
    overlays = {path: text.encode() for path, text in files.items()}
    request = Request(root, tuple(sorted(files)), frozenset(files), frozenset([rule.code]), overlays=overlays)
    outcome = engine.analyse(request)
    assert not outcome.errors, "\n".join(outcome.errors)
    return {way.fix: way.place for ways in outcome.faults for way in ways if way.fix}


def normalised(fixture):
    files = fixture.read()
    if fixture.path.suffix == ".py":
        files = {"train.py": files[fixture.path.name]}  # a name that another file can import
    return {
        path: ast.unparse(ast.parse(text)) + "\n" if path.endswith(".py") else text
        for path, text in files.items()
    }


def trees_of(files):
    return {path: parsed(text) for path, text in files.items() if path.endswith(".py")}


def function_names(files):
    return {each.name for each in nodes(trees_of(files).values(), FUNCTIONS)}


def shapes(files, offered, rng):
    """The program, and the same with its edited code moved. Each comes with its lifted functions."""
    yield files, set()
    rows = [(edit.place.path, edit.place.span[0]) for fix in offered for edit in fix.edits]
    for name in (LIFTING, rng.choice(OTHER_SHAPES)):
        if moved := transformed(files, name, rng.random(), rows):
            yield moved, function_names(moved) - function_names(files) if name == LIFTING else set()


def combinations(files, offered, lifted, rng):
    """Some variants of each twist alone, where no other can hide its harm, and then one of each kind."""
    by_kind, modules = {}, list(trees_of(files).values())
    for fix, fault in offered.items():
        for change in changes(files, edited(files, fix.edits)):
            for variants in twists_of(Plain(modules, change, fault, lifted)):
                for twist in rng.sample(variants, min(DRAWS, len(variants))):
                    by_kind.setdefault(twist.kind, []).append(twist)
                    yield [twist]
    together = [rng.choice(twists) for twists in by_kind.values()]
    if len(together) > 1:
        yield together


def harms(root, files, rule, twists):
    twisted = with_twists(files, twists)
    trees_of(twisted)  # raises if a twist broke the syntax, which would leave nothing to fix
    for fix in fixes(root, twisted, rule):
        mended = edited(twisted, fix.edits)
        if any(twist.objects_to(changes(twisted, mended)) for twist in twists):
            return listing(twisted, mended)
    return None


def listing(before, after):
    lines = (
        line
        for path, text in before.items()
        for line in (f"# {path}", *difflib.Differ().compare(text.splitlines(), after[path].splitlines()))
    )
    return "\n".join(line for line in lines if not line.startswith("?"))


def notebook(*sources):
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": each} for each in sources]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


def broken_cells(root, files, offered, rule):
    """The script as a notebook whose last cell uses its variables and does not parse, and its name.

    The author will finish that cell, and it may need any of them in their old form. Nothing can show that it
    does not, so the notebook must be left alone.
    """
    trees = trees_of(files)
    for path in sorted({edit.place.path for fix in offered for edit in fix.edits} & trees.keys()):
        names = binds(each for each in trees[path].body if not isinstance(each, IMPORTS))
        others, name = {other: text for other, text in files.items() if other != path}, f"{path[:-3]}.ipynb"
        is_movable = names and not is_imported(path, trees)
        if is_movable and edits_file(fixes(root, others | {name: notebook(files[path])}, rule), name):
            yield others | {name: notebook(files[path], f"compare({', '.join(sorted(names))},")}, name


def edits_file(offered, path):
    return any(edit.place.path == path for fix in offered for edit in fix.edits)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_no_fix_harms_a_twisted_fixture(tmp_path, rule):
    tried, failures = Counter(), []
    for fixture in all_fixtures():
        if (fixture.rule, fixture.kind) != (rule.name, "faulty") or not fixes(tmp_path, fixture.read(), rule):
            continue
        rng, program = random.Random(f"{SEED} {fixture.id}"), normalised(fixture)
        control = fixes(tmp_path, program, rule)
        assert control, f"{fixture.id} is not fixed even without a twist"
        for files, lifted in shapes(program, control, rng):
            offered = control if files is program else fixes(tmp_path, files, rule)
            for twists in combinations(files, offered, lifted, rng):
                tried.update(twist.kind for twist in twists)
                if harm := harms(tmp_path, files, rule, twists):
                    failures.append(f"{fixture.id} with {[twist.name for twist in twists]}\n{harm}")
        for files, name in broken_cells(tmp_path, program, control, rule):
            tried["broken cell"] += 1
            if edits_file(fixes(tmp_path, files, rule), name):
                failures.append(f"{fixture.id} with a broken cell")
    assert tried, "no twist applies to any fixture of this rule"
    assert not failures, "\n\n".join(failures)

"""Rounds of fixes, against an analysis that is a table of regular expressions."""

import re
from types import SimpleNamespace

import pytest

from trainlint.autofix.settling import settle
from trainlint.findings import Edit, Finding, Fix, Place
from trainlint.sources import read_source


def settled(files, rules, targets=None, unsafe=False):
    """A rule is a pattern and its replacement. That of a pattern in capitals is unsafe."""
    rounds = []

    def analyse(overlays):
        rounds.append(overlays)
        findings = []
        for path, data in {**files, **overlays}.items():
            source = read_source(path, data)
            for pattern, replacement in rules.items():
                for match in re.finditer(pattern, source.text):
                    place = Place(path, source.span(*match.span()))
                    fix = Fix(not pattern.isupper(), "", (Edit(place, match.expand(replacement)),))
                    findings.append(Finding(pattern, place, match[0], "", fix=fix))
        return SimpleNamespace(findings=findings)

    result = settle(analyse, files.__getitem__, targets or files, unsafe=unsafe)
    return result, len(rounds)


def test_overlapping_fixes_settle_in_one_run():
    result, _ = settled({"a.py": b"x = old(bad)\n"}, {r"old\((.*)\)": r"new(\1)", "bad": "good"})
    assert result.after == {"a.py": b"x = new(good)\n"}
    assert (len(result.fixed), result.analysis.findings) == (2, [])


def test_independent_fixes_share_a_round():
    files = {"a.py": b"bad\n" * 50, "b.py": b"split\n"}
    result, analyses = settled(files, {"bad": "good", "split": "one\ntwo"})
    assert (result.after, analyses) == ({"a.py": b"good\n" * 50, "b.py": b"one\ntwo\n"}, 2)


@pytest.mark.parametrize(
    ("replacement", "reason"),
    [("(", "would not parse"), ("stuck.x", "would remain"), ("训", "cannot be written in iso-8859-1")],
)
def test_a_bad_fix_is_left_out_and_the_others_land(replacement, reason):
    result, _ = settled({"a.py": b"# coding: latin-1\nstuck\nbad\n"}, {"stuck": replacement, "bad": "good"})
    assert result.after == {"a.py": b"# coding: latin-1\nstuck\ngood\n"}
    [remaining] = result.analysis.findings
    assert reason in result.declined[remaining]


def test_fixes_that_undo_each_other_end_in_an_error():
    with pytest.raises(RuntimeError, match="keep causing"):
        settled({"a.py": b"ping\n"}, {"ping": "pong", "pong": "ping"})


def test_only_safe_fixes_in_the_given_files_are_applied():
    files, rules = {"a.py": b"bad, RISKY\n", "b.py": b"bad\n"}, {"bad": "good", "RISKY": "fine"}
    assert settled(files, rules, {"a.py"})[0].after == {"a.py": b"good, RISKY\n"}
    assert settled(files, rules, {"a.py"}, unsafe=True)[0].after == {"a.py": b"good, fine\n"}


def test_files_that_one_fix_ties_together_form_a_group():
    def finding(*paths):
        edits = tuple(Edit(Place(path, (1, 0, 1, 0)), "x") for path in paths)
        return Finding(paths[0], edits[0].place, "", "", fix=Fix(True, "", edits))

    def analyse(overlays):
        return SimpleNamespace(findings=[] if overlays else [finding("a.py", "c.py"), finding("b.py")])

    result = settle(analyse, lambda path: b"y\n", {"a.py", "b.py", "c.py"}, unsafe=False)
    assert result.groups() == [{"a.py", "c.py"}, {"b.py"}]


@pytest.mark.parametrize("count", [10, 100])
def test_fixes_that_add_lines_share_a_round_once_one_has_been_tried(count):
    result, analyses = settled({"a.py": b"split\nother\n" * count}, {"split": "one\ntwo"})
    assert (result.after, analyses) == ({"a.py": b"one\ntwo\nother\n" * count}, 3)


def test_a_fix_that_mends_a_distant_finding_too_lands_alone():
    first_and_others = r"(?s)(?<!setup\n)(?<!setup\nuse\nother\n)use"
    result, _ = settled({"a.py": b"use\nother\n" * 4}, {first_and_others: "setup\nuse"})
    assert result.after == {"a.py": b"setup\nuse\nother\nuse\nother\n" * 2}


def test_many_fixes_that_leave_their_findings_are_told_from_the_others_at_once():
    result, analyses = settled({"a.py": b"bad\nstuck\n" * 50}, {"stuck": "first\nstuck", "bad": "good"})
    assert result.after == {"a.py": b"good\nstuck\n" * 50}
    assert analyses < 8


def test_a_fix_that_does_not_parse_is_found_by_halving():
    files = {"a.py": b"bad\n" * 100 + b"broken\n" + b"bad\n" * 100}
    result, analyses = settled(files, {"bad": "good", "broken": "("})
    assert result.after == {"a.py": files["a.py"].replace(b"bad", b"good")}
    assert analyses < 12


def test_among_findings_that_read_alike_only_those_that_remain_are_blamed():
    text = b"old(new)\nother\nold(old)\nother\n" * 50
    result, analyses = settled({"a.py": text}, {r"(?m)^old(?=\((\w+))": "first\n\\1"})
    assert result.after == {"a.py": b"first\nnew(new)\nother\nold(old)\nother\n" * 50}
    assert analyses < 8


@pytest.mark.parametrize("count", [10, 100])
def test_fixes_that_take_lines_to_one_spot_share_a_round_and_keep_their_order(count):
    lines = [f"op{n}\n" for n in range(count)]
    rounds = []

    def analyse(overlays):
        rounds.append(overlays)
        source = read_source("a.py", overlays.get("a.py", before))
        loop = source.text.index("loop")
        spot, findings = Place("a.py", source.span(loop, loop)), []
        for match in re.compile(r"op\d+").finditer(source.text, loop):
            place = Place("a.py", source.span(*match.span()))
            fix = Fix(True, "", (Edit(spot, match[0] + "\n"), Edit(place, "kept")))
            findings.append(Finding("TL103", place, match[0], "", fix=fix))
        return SimpleNamespace(findings=findings)

    before = "".join(["loop\n", *lines]).encode()
    result = settle(analyse, lambda _: before, {"a.py"}, unsafe=False)
    assert result.after["a.py"].decode() == "".join([*lines, "loop\n", "kept\n" * count])
    assert len(rounds) == 3


@pytest.mark.parametrize("old", [b"print 1\n", b"xrange(1)\n"])
def test_python_2_stays_python_2(old):
    result, _ = settled({"a.py": old + b"stuck\nbad\n"}, {"stuck": "[*rows]", "bad": "good"})
    assert result.after == {"a.py": old + b"stuck\ngood\n"}

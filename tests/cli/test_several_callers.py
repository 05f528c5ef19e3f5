"""A comment or a baseline entry excuses the caller or the statement that it was written for, and no other."""

import json

import pytest

BASELINE = ("--baseline", "known.json")
WRITE = ("--write-baseline", "known.json")
HELPER = "import torch\ndef step(model, opt, x):\n    model(x).sum().backward()\n    opt.step()\n"
SET_UP = """\
import torch
from engine import step
model = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
"""
CALLS = "for x in batches:\n    step(model, opt, x)\n"
EXCUSED = CALLS.replace("x)\n", "x)  # noqa: TL501\n")
LOOP = "for x in batches:\n    model(x).sum().backward()\n    opt.step()\n"
MENDED = LOOP + "    opt.zero_grad()\n"


def in_function(name, body):
    return f"def {name}():\n" + "".join(f"    {line}\n" for line in body.splitlines()) + f"{name}()\n"


@pytest.fixture
def callers(run):
    """Runs `check`, and gives the first step of each finding's chain."""

    def check(*arguments):
        done = run("check", "--output-format", "json", *arguments)
        return [(each["related"][0]["filename"], each["related"][0]["location"]["row"]) for each in done.json]

    return check


@pytest.mark.parametrize(("excused", "other"), [("a.py", "b.py"), ("b.py", "a.py")])
def test_a_comment_on_one_caller_leaves_the_other_shown_and_unfixed(project, run, callers, excused, other):
    root = project({"engine.py": HELPER, excused: SET_UP + EXCUSED, other: SET_UP + CALLS})
    assert callers("--extend-select", "TL002") == [(other, 5)]
    run("fix", "--apply", "--unsafe-fixes")
    assert (root / "engine.py").read_text() == HELPER
    project({other: SET_UP + EXCUSED})
    assert callers("--extend-select", "TL002") == []


@pytest.mark.parametrize(("loops", "row"), [(EXCUSED + CALLS, 7), (CALLS + EXCUSED, 5)])
def test_so_it_does_within_one_file(project, callers, loops, row):
    project({"engine.py": HELPER, "a.py": SET_UP + loops})
    assert callers() == [("a.py", row)]


@pytest.mark.parametrize("given", [(), ("new.py",), ("engine.py",)])
def test_a_new_script_that_uses_an_old_helper_is_shown(project, run, callers, given):
    project({"engine.py": HELPER, "old.py": SET_UP + CALLS})
    run("check", *WRITE)
    project({"new.py": SET_UP + CALLS})
    assert callers(*BASELINE, *given) == [("new.py", 5)]
    run("check", *WRITE, *given)
    assert callers(*BASELINE) == []


@pytest.mark.parametrize(
    ("now", "shown"),
    [
        (CALLS + "print()\n" + CALLS, [("old.py", 8)]),
        (CALLS + in_function("again", CALLS), [("old.py", 8)]),
        (CALLS + "    opt.zero_grad()\n" + CALLS + "    print()\n", [("old.py", 8)]),
        (CALLS + "    print()\n", []),
        ("print()\n" + CALLS, []),
        (CALLS.replace("batches", "tqdm(batches)"), []),
        (in_function("main", CALLS), []),
    ],
)
def test_a_new_loop_in_an_old_script_is_shown_and_an_edited_one_is_not(project, run, callers, now, shown):
    project({"engine.py": HELPER, "old.py": SET_UP + CALLS})
    run("check", *WRITE)
    project({"old.py": SET_UP + now})
    assert callers(*BASELINE) == shown


def as_version_1(file):
    fields = ("path", "code", "statement", "scope", "previous")
    entries = [{name: each[name] for name in fields} for each in json.loads(file.read_text())["findings"]]
    file.write_text(json.dumps({"version": 1, "findings": entries}))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("before", "now", "count"),
    [
        (in_function("old", LOOP), in_function("old", MENDED) + in_function("new", LOOP), 1),
        (LOOP, MENDED + in_function("new", LOOP), 1),
        (in_function("old", LOOP), in_function("renamed", LOOP), 0),
        (LOOP, in_function("main", LOOP), 0),
        (LOOP, MENDED + LOOP.replace("batches", "others"), None),
        (MENDED + LOOP, MENDED + LOOP + "    print(x)\n", 0),
    ],
)
def test_a_stale_entry_hides_no_new_fault(project, run, found, version, before, now, count):
    root = project({"a.py": SET_UP + before})
    run("check", *WRITE)
    if version == 1:
        as_version_1(root / "known.json")
    project({"a.py": SET_UP + now})
    assert len(found()) == 1
    # Version 1 does not say how many copies of the statement there were.
    assert len(found(*BASELINE)) == (version - 1 if count is None else count)


def test_version_1_goes_on_hiding_every_caller_when_part_of_it_is_rewritten(project, run, callers):
    root = project({"engine.py": HELPER, "a.py": SET_UP + CALLS, "b.py": SET_UP + CALLS})
    run("check", *WRITE)
    as_version_1(root / "known.json")
    assert callers(*BASELINE) == []
    run("check", "a.py", *WRITE)
    assert callers(*BASELINE) == []
    run("check", *WRITE)
    project({"c.py": SET_UP + CALLS})
    assert callers(*BASELINE) == [("c.py", 5)]


def test_a_mended_caller_leaves_the_baseline(project, run):
    root = project({"engine.py": HELPER, "a.py": SET_UP + CALLS, "b.py": SET_UP + CALLS})
    run("check", *WRITE)
    project({"a.py": ""})
    run("check", "a.py", *WRITE)
    [entry] = json.loads((root / "known.json").read_text())["findings"]
    assert [each["path"] for each in entry["callers"]] == ["b.py"]


def test_a_new_call_in_an_old_loop_is_shown(project, run, found):
    second = "other = torch.nn.Linear(4, 1)\nadam = torch.optim.Adam(other.parameters())\n"
    project({"engine.py": HELPER, "a.py": SET_UP + second + CALLS})
    run("check", *WRITE)
    project({"a.py": SET_UP + second + CALLS + "    step(other, adam, x)\n"})
    assert found(*BASELINE) == [("engine.py", 4, "TL501")]


def test_a_script_is_in_the_chain_of_a_helper_that_holds_the_loop(project, run, callers):
    helper = "def step(model, opt, batches):\n" + "".join(f"    {line}\n" for line in LOOP.splitlines())
    call = "step(model, opt, rows)"
    project({"engine.py": helper, "old.py": f"{SET_UP}{call}\n"})
    run("check", *WRITE)
    project({"new.py": f"{SET_UP}{call}\n"})
    assert callers(*BASELINE) == callers("new.py") == [("new.py", 5)]
    project({"new.py": f"{SET_UP}{call}  # noqa: TL501\n"})
    assert (callers(*BASELINE), callers()) == ([], [("old.py", 5)])


def test_an_excluded_caller_stays_in_the_baseline(project, run, callers):
    project({"engine.py": HELPER, "a.py": SET_UP + CALLS, "b.py": SET_UP + CALLS})
    run("check", *WRITE)
    run("check", "--exclude", "b.py", *WRITE)
    assert callers(*BASELINE) == []


def test_a_correct_loop_with_the_same_header_uncovers_nothing(project, run, found):
    project({"a.py": SET_UP + LOOP})
    run("check", *WRITE)
    project({"a.py": SET_UP + MENDED + LOOP})
    assert found(*BASELINE) == []

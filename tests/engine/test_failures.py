"""What goes wrong with one rule, file or process costs no other file its findings."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from trainlint.engine import checking

# Runs the command after `before` has been put in front of each file's check. Spawned workers run it too.
DRIVER = """
import os, signal, sys, time
from trainlint.cli import main
from trainlint.engine import pool, worker

def check_file(workspace, path, codes, explains, check=worker.check_file):
    {before}
    return check(workspace, path, codes)

worker.check_file = check_file
pool._FILES_PER_WORKER = 2
pool._FILES_PER_TASK = 2
if {spawn}:
    pool._can_fork = lambda: False
if __name__ == "__main__":
    main()
"""
DIE = "os.kill(os.getpid(), signal.SIGKILL)"
SCRIPTS = [f"train{number}.py" for number in range(6)]
each_pool = pytest.mark.parametrize(("jobs", "spawn"), [(1, False), (2, False), (2, True)])


@pytest.fixture(autouse=True)
def scripts(project, growing_batches):
    project(dict.fromkeys(SCRIPTS, growing_batches))


@pytest.fixture
def start(tmp_path):
    def start(before, jobs, spawn):
        driver = tmp_path / "driver.py"
        driver.write_text(DRIVER.format(before=before, spawn=spawn))
        command = [sys.executable, driver, "check", "--output-format", "json", "--jobs", str(jobs)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, text=True, start_new_session=True, **pipes)

    return start


def finish(process):
    """Returns only once no worker holds the pipes."""
    out, err = process.communicate(timeout=60)
    return process.returncode, [each["filename"] for each in json.loads(out or "[]")], err


def test_a_bug_in_a_rule_costs_only_that_rule_and_is_not_cached(run, found, monkeypatch):
    rules = dict(checking.all_rules())
    rules["TL101"] = replace(rules["TL101"], check=lambda program: 1 / 0)
    with monkeypatch.context() as patch:
        patch.setattr(checking, "all_rules", lambda: rules)
        patch.setattr(multiprocessing.process.BaseProcess, "start", no_more_processes)  # so the patch holds
        done = run("check", "--output-format", "json")
    assert (done.code, [each["filename"] for each in done.json]) == (2, SCRIPTS)
    assert "train0.py: TL101: ZeroDivisionError" in done.err
    assert len(found()) == len(SCRIPTS)


def no_more_processes(_process):
    raise BlockingIOError(11, "Resource temporarily unavailable")


def test_a_system_that_starts_no_more_processes(found, monkeypatch):
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", no_more_processes)
    assert found() == [(name, 9, "TL301") for name in SCRIPTS]


@pytest.mark.slow
@each_pool
def test_a_killed_worker_costs_time_only(start, jobs, spawn):
    once = f"if path == 'train2.py' and not os.path.exists('died'): os.mkdir('died'); {DIE}"
    assert finish(start(once, jobs, spawn)) == (1, SCRIPTS, "")
    assert os.path.exists("died")


@pytest.mark.slow
@each_pool
def test_a_file_that_kills_its_process_costs_only_itself(start, found, jobs, spawn):
    code, files, err = finish(start(f"if path == 'train2.py': {DIE}", jobs, spawn))
    assert (code, files) == (2, [name for name in SCRIPTS if name != "train2.py"])
    assert err == "error: train2.py: the process that checked it was killed\n"
    assert len(found()) == len(SCRIPTS)


@pytest.mark.slow
@each_pool
@pytest.mark.parametrize(
    ("send", "number", "outcome"),
    [(os.killpg, signal.SIGINT, (130, [], "Interrupted.\n")), (os.kill, signal.SIGKILL, (-9, [], ""))],
    ids=["ctrl-c", "parent killed"],
)
def test_busy_workers_end_with_the_run(start, jobs, spawn, send, number, outcome):
    process = start("os.write(2, b'.'); time.sleep(100)", jobs, spawn)
    for _ in range(jobs):
        assert os.read(process.stderr.fileno(), 1) == b"."
    send(process.pid, number)
    assert finish(process) == outcome

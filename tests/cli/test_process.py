"""What only a real process shows: terminals, pipes, signals and start-up."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

pytestmark = pytest.mark.slow

TRAINLINT = [sys.executable, "-m", "trainlint"]
WITHOUT_DELAY = "import trainlint.report.progress as p, trainlint.cli as c; p.QUIET_SECONDS = 0; c.main()"


def start_on_terminal(command, **environment):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=os.environ | environment, start_new_session=True
    )
    os.close(terminal)
    return process, screen


def read_screen(screen, until=None):
    shown = b""
    with suppress(OSError):  # Linux reports the end of a terminal's output as an error
        while not (until and until in shown) and (more := os.read(screen, 4096)):
            shown += more
    return shown.decode()


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(project, growing_batches, environment, coloured):
    project({"train.py": growing_batches})
    process, screen = start_on_terminal([*TRAINLINT, "check"], **environment)
    shown = read_screen(screen)
    assert process.wait() == 1
    assert ("\x1b[" in shown) == coloured


def test_the_progress_bar_is_for_terminals_and_is_wiped(project, growing_batches):
    project({"train.py": growing_batches})
    command = [sys.executable, "-c", WITHOUT_DELAY, "check", "--no-cache"]
    process, screen = start_on_terminal(command, NO_COLOR="1")
    bar, _, rest = read_screen(screen).partition(" \rTL301")
    assert process.wait() == 1
    assert bar.startswith("\rChecking [")
    assert "Found 1 fault." in rest
    assert b"Checking" not in subprocess.run(command, capture_output=True).stderr


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_stops_cleanly(project, growing_batches, jobs):
    project({f"train{number}.py": f"run = {number}\n" + growing_batches * 20 for number in range(400)})
    process, screen = start_on_terminal([sys.executable, "-c", WITHOUT_DELAY, "check", "--jobs", jobs])
    read_screen(screen, until=b"Checking")
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does: to the workers too
    shown = read_screen(screen)  # ends only when no worker holds the terminal
    assert process.wait() == 130
    assert "Traceback" not in shown


@pytest.mark.parametrize("command", ["check", "rule"])
def test_a_closed_pipe_is_quiet(project, growing_batches, command):
    project({"train.py": growing_batches})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*TRAINLINT, command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_ascii_console(project, growing_batches):
    project({"训练.py": growing_batches})
    done = subprocess.run(
        [*TRAINLINT, "check"], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert done.returncode == 1
    assert rb"--> \u8bad\u7ec3.py:9:17" in done.stdout


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["check", "--exit-zero"]])
def test_help_and_cached_runs_import_no_heavy_library(project, growing_batches, arguments):
    project({"train.py": growing_batches})
    # In a process of its own, as only that stores the index of the rules.
    subprocess.run([sys.executable, "-m", "trainlint", "check", "-e"], capture_output=True, check=True)
    command = [sys.executable, "-X", "importtime", "-m", "trainlint", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"libcst", "astroid", "pygls"}

"""Print trainlint's speed and memory on the corpus as ratios, beside its peers' from the same run."""

import argparse
import os
import shutil
import statistics
import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.linting import CHECKOUT
from benchmarks.speed import programs
from benchmarks.speed.measuring import CommandFailed, Measured, measure, quickest
from benchmarks.speed.peers import PEERS

REPEATS = 5
CACHE = ".trainlint_cache"
PART = ("cleanrl", "stable_baselines3")  # PyTorch code, which the slow peers are made for
SHAPE_SECONDS = 45  # after which a generated program counts as a failure
SHAPES = (
    ("One file, 50,000 lines against 5,000", programs.long_script, 50_000),
    ("Call chain, 1,000 deep against 100", programs.call_chain, 1_000),
    ("Diamond calls, 1,000 deep against 100", programs.diamonds, 1_000),
)
_MAIN = f"import sys; sys.path.insert(0, {str(CHECKOUT)!r}); from trainlint.cli import main; main()"
CHECK = (sys.executable, "-I", "-c", _MAIN, "check", "--exit-zero", "--output-format", "concise")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of packages, as benchmarks.corpus makes it")
    parser.add_argument("--peers", type=Path, metavar="FOLDER", help="keep the peers' environments here")
    parser.add_argument("--part", nargs="+", default=PART, metavar="PACKAGE", help="for the LibCST peers")
    parser.add_argument("--skip-peers", action="store_true")
    parser.add_argument("--skip-ten-times", action="store_true", help="leave out ten times the corpus")
    options = parser.parse_args()
    if not any(options.corpus.rglob("*.py")):
        parser.error(f"no scripts in {options.corpus}; `python -m benchmarks.corpus` fetches the corpus")
    missing = [name for name in options.part if not (options.corpus / name).is_dir()]
    if missing and not options.skip_peers:
        parser.error(f"--part: the corpus has no {', '.join(missing)}")

    with TemporaryDirectory() as name:
        scratch = Path(name)
        corpus = new_project(scratch / "corpus", options.corpus.iterdir())
        print(f"{describe(corpus)}; Python {sys.version.split()[0]}; {os.cpu_count()} cores\n")
        print("| Run | Measured | Ratio |\n| --- | --- | --- |")
        start_up = time_small_script(new_project(scratch / "small"))
        floor, cold = time_corpus(corpus)
        if not options.skip_peers:
            part = new_project(scratch / "part", (options.corpus / name for name in options.part))
            time_peers((options.peers or scratch / "peers").resolve(), corpus, part, floor)
        time_shapes(new_project(scratch / "shapes"), start_up)
        if not options.skip_ten_times:
            large = measure(CHECK, ten_times(scratch / "large", corpus))
            show_growth("Ten times the corpus against once", large, cold, start_up)


def time_small_script(project: Path) -> Measured:
    """Gives the run on an empty script, which is the part of any run that does not grow."""
    (project / "train.py").touch()
    start_up = quickest(REPEATS, (*CHECK, "--no-cache"), project)
    (project / "train.py").write_text(programs.long_script(100))
    libcst = quickest(REPEATS, (sys.executable, "-c", "import libcst"), project)
    show("`import libcst`", libcst.seconds)
    small = quickest(REPEATS, (*CHECK, "--no-cache"), project)
    show("One 100-line script, uncached", small.seconds, libcst.seconds, "`import libcst`")
    return start_up


def time_corpus(corpus: Path) -> tuple[float, Measured]:
    floors, colds = alternate_floor_and_cold(corpus)
    floor = statistics.median(floors)
    show("Floor", floor)
    cold = sorted(colds, key=lambda each: each.seconds)[len(colds) // 2]
    ratios = [
        run.seconds / statistics.mean(around) for run, around in zip(colds, pairwise(floors), strict=True)
    ]
    spread = f"{statistics.median(ratios):.2f} x floor ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| Cold | {cold.seconds:.2f} s | {spread} |")
    print(f"| Peak memory, all processes | {max(each.peak_bytes for each in colds) / 1e9:.2f} GB | |")
    warm = quickest(REPEATS, CHECK, corpus)
    if warm.output != cold.output:
        sys.exit("The cached run's findings differ from the cold run's.")
    show("Nothing changed", warm.seconds, floor)
    script = training_script(corpus)
    name = script.relative_to(corpus).as_posix()
    show(f"`{name}` edited", after_edits(corpus, script), floor)
    show("Hook run on that file, edited", after_edits(corpus, script, name), floor)
    return floor, cold


def alternate_floor_and_cold(corpus: Path) -> tuple[list[float], list[Measured]]:
    """A shared machine changes its speed within minutes, so each cold run lies between two floors."""
    floors, colds = [measure_floor(corpus)], []
    for _ in range(REPEATS):
        shutil.rmtree(corpus / CACHE, ignore_errors=True)
        colds.append(measure(CHECK, corpus))
        floors.append(measure_floor(corpus))
    return floors, colds


def time_peers(environments: Path, corpus: Path, part: Path, floor: float) -> None:
    ours = quickest(2, (*CHECK, "--no-cache"), part).seconds
    packages = ", ".join(sorted(each.name for each in part.glob("[!.]*")))
    show(f"trainlint, cold, on {packages} ({describe(part)})", ours, measure_floor(part), "their floor")
    for peer in PEERS:
        name = f"{peer.distribution} {peer.install(environments)}"
        command = peer.command_in(environments)
        try:
            run = measure(command, part if peer.uses_libcst else corpus, exit_codes=(0, 1))
        except CommandFailed as failure:
            show_failure(name, failure)
            continue
        if peer.uses_libcst:
            show(f"{name} on that part", run.seconds, ours, "trainlint")
        else:
            show(f"{name} on the corpus", run.seconds, floor)


def time_shapes(project: Path, start_up: Measured) -> None:
    for label, program, size in SHAPES:
        runs = []
        try:
            for each in (size, size // 10):
                (project / "train.py").write_text(program(each))
                runs.append(quickest(2, (*CHECK, "--no-cache"), project, limit=SHAPE_SECONDS))
        except CommandFailed as failure:
            show_failure(label, failure)
        else:
            show_growth(label, runs[0], runs[1], start_up)


def after_edits(corpus: Path, script: Path, *paths: str) -> float:
    times = []
    for _ in range(REPEATS):
        script.write_bytes(script.read_bytes() + b"\nedited = True\n")
        times.append(measure((*CHECK, *paths), corpus).seconds)
    return min(times)


def training_script(corpus: Path) -> Path:
    """The one of median size among the scripts that run a backward pass, or else among all."""
    files = sorted(corpus.rglob("*.py"), key=lambda file: (file.stat().st_size, file))
    marks = (b"__main__", b".backward(")
    scripts = [file for file in files if all(mark in file.read_bytes() for mark in marks)] or files
    return scripts[len(scripts) // 2]


def measure_floor(project: Path) -> float:
    return float(measure((sys.executable, "-I", Path(__file__).with_name("floor.py")), project).output)


def new_project(root: Path, packages: Iterable[Path] = ()) -> Path:
    """The git mark makes it one project, with no settings from the folders above."""
    (root / ".git").mkdir(parents=True)
    for package in filter(Path.is_dir, packages):
        if not package.name.startswith("."):
            shutil.copytree(package, root / package.name, ignore=shutil.ignore_patterns(CACHE))
    return root


def ten_times(root: Path, corpus: Path) -> Path:
    """Each copy's files end differently, or the cache would parse them once for all ten."""
    new_project(root)
    for number in range(10):
        copy = shutil.copytree(corpus, root / f"copy{number}", ignore=shutil.ignore_patterns(".*"))
        for file in copy.rglob("*.py"):
            file.write_bytes(file.read_bytes() + b"\n# copy %d\n" % number)
    return root


def describe(project: Path) -> str:
    lines = [file.read_bytes().count(b"\n") for file in project.rglob("*.py")]
    return f"{len(lines):,} scripts, {sum(lines):,} lines"


def show(label: str, seconds: float, yardstick: float | None = None, of: str = "floor") -> None:
    ratio = f"{seconds / yardstick:.3g} x {of}" if yardstick else ""
    print(f"| {label} | {seconds:.2f} s | {ratio} |", flush=True)


def show_failure(label: str, failure: CommandFailed) -> None:
    cause, _, said = str(failure).partition("\n")
    print(f"| {label} | {cause} | |", flush=True)
    print(said, end="", file=sys.stderr)


def show_growth(label: str, large: Measured, small: Measured, start_up: Measured) -> None:
    ratios = f"{large.seconds / small.seconds:.1f} x time, {large.peak_bytes / small.peak_bytes:.1f} x memory"
    if small.seconds > 1.2 * start_up.seconds:  # else the difference is mostly noise
        net = (large.seconds - start_up.seconds) / (small.seconds - start_up.seconds)
        ratios += f"; {net:.1f} x time without start-up"
    print(f"| {label} | {large.seconds:.2f} s, {large.peak_bytes / 1e9:.2f} GB | {ratios} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except CommandFailed as failure:
        sys.exit(f"A measured command {failure}")

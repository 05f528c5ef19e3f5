"""Plant one fault at a time in the corpus, and count how many trainlint finds."""

import argparse
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from benchmarks.corpus import ensure_corpus
from benchmarks.linting import accepted_codes, check, project_copy
from benchmarks.planted.mutants import Mutant, pinned_mutants


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.planted", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the corpus's folder; what it lacks is downloaded")
    parser.add_argument("--rule", default="", help="only these codes or prefixes, separated by commas")
    parser.add_argument("--id", default="", help="only mutants whose id, PATH:LINE:MUTATION, contains this")
    parser.add_argument("--diff", action="store_true", help="print the mutants' diffs, and lint nothing")
    options = parser.parse_args()
    rules = tuple(options.rule.split(","))
    mutants = [each for each in pinned_mutants() if each.rule.startswith(rules) and options.id in each.id]
    if not mutants:
        parser.error("no mutant matches")
    ensure_corpus(options.corpus)
    if options.diff:
        print("\n".join(mutant.diff(options.corpus) for mutant in mutants))
        return
    found: Counter[str] = Counter()
    for mutant, new_codes in new_findings(options.corpus, mutants):
        hit = bool(new_codes & accepted_codes(mutant.rule))
        found[mutant.rule] += hit
        print("found " if hit else "MISSED", mutant.rule, mutant.id, *sorted(new_codes), flush=True)
    print()
    for rule, planted in sorted(Counter(mutant.rule for mutant in mutants).items()):
        print(f"{rule} {found[rule]:3} of {planted}")
    print(f"All   {found.total():3} of {len(mutants)} ({found.total() / len(mutants):.1%})")


def new_findings(corpus: Path, mutants: list[Mutant]) -> Iterator[tuple[Mutant, set[str]]]:
    """Each mutant, with the rules that report more often than on the original."""
    ordered = sorted(mutants, key=lambda mutant: (mutant.package, mutant.path, mutant.line))
    for package, in_package in groupby(ordered, lambda mutant: mutant.package):
        with project_copy(corpus / package) as project:
            for path, in_file in groupby(in_package, lambda mutant: mutant.path):
                original = (project / path).read_bytes()
                before = count_codes(project, path)
                for mutant in in_file:
                    (project / path).write_bytes(mutant.planted_in(original))
                    yield mutant, set(count_codes(project, path) - before)
                (project / path).write_bytes(original)


def count_codes(project: Path, path: str) -> Counter[str]:
    return Counter(finding["code"] for finding in check(project, path))


if __name__ == "__main__":
    main()

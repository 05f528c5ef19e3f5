"""Parse Python with LibCST."""

import libcst as cst

from trainlint.sources import Problem, Source, is_python, parse


def parse_source(source: Source) -> tuple[cst.Module, str, tuple[Problem, ...]]:
    """The tree, the text that it stands for, and the problems. Broken cells are blank in that text."""
    problems = parse(source).problems
    parts = source.parts() if is_python(source.path) else []
    lines = [""] * len(source.lines)
    for row, text in parts:
        end = row + text.count("\n")
        if not any(row <= problem.span[0] <= end for problem in problems):
            lines[row - 1 : end] = text.split("\n")
    text = "\n".join(lines)
    return cst.parse_module(text), text, problems

"""Find the files that code runs without an `import` statement, as with `%run` or `import_module`."""

import re
from pathlib import PurePosixPath

from trainlint.sources import Source

_RUN_MAGIC = re.compile(r"""(?:^[ \t]*%run|run_line_magic\(\s*['"]run['"],)(.*)""", re.MULTILINE)
_LOADER = re.compile(
    r"\b(?:import_module|__import__|run_path|run_module|execfile|exec|spec_from_file_location"
    r"|SourceFileLoader)\(\s*(.*)"
)
_LITERAL = re.compile(r"""['"]([^'"\n]*)['"]""")
_WORD = re.compile(r"[^\s'\"(),]+")


def as_written(source: Source) -> str:
    """The code of `source` with its IPython magics, which `Source.text` leaves out."""
    if source.export:  # code that is hidden in a comment or a string shows only in the text
        return "\n".join([*source.export.lines, source.text])
    return "\n".join(line for cell in source.cells for line in cell.lines) or source.text


def module_name(path: str) -> str:
    """The last part of a path or a dotted name: `train` for `lib/train.py` and for `lib.train`."""
    plain = re.sub(r"(/__init__)?\.(py|ipynb)$", "", path)
    return PurePosixPath(plain).name.rpartition(".")[2]


def loads_by_computed_name(text: str) -> bool:
    """Whether `text` has a call such as `import_module(args.model)`."""
    return not all(_LITERAL.match(arguments) for arguments in _LOADER.findall(text))


def loaded_names(path: str, text: str) -> set[str]:
    """The `module_name` of each file that `text` runs by a name that it holds, as in `%run train.py`.

    Code that is run with `%run -i` or `exec` reads the variables of the file at `path`, so that counts too.
    """
    names: set[str] = set()
    for arguments in _RUN_MAGIC.findall(text):
        words = _WORD.findall(arguments)
        names.update(words, [path] if "-i" in words else [])
    if loads_by_computed_name(text):
        names.update(
            literal for literal in _LITERAL.findall(text) if module_name(literal) != module_name(path)
        )
    for call in _LOADER.finditer(text):
        literals = _LITERAL.findall(call[1])
        runs_a_file = call[0].startswith("exec") and any(literal.endswith(".py") for literal in literals)
        names.update(literals, [path] if runs_a_file else [])
    return set(map(module_name, names))

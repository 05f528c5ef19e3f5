"""Space the operators of a template like those on the line that it goes into."""

import re

from trainlint.facts import Program
from trainlint.facts.program import remembered
from trainlint.findings import Place

_PRODUCTS = r"\*|//?"
_SUMS = r"[-+]"
_NO_ARITHMETIC = re.compile(r"""(["']).*?\1|#.*|\d[eE][-+]""")


def spaced_like_its_line(program: Program, place: Place, template: str) -> str:
    line = _NO_ARITHMETIC.sub("0", _lines(program, place.path)[place.span[0] - 1])
    products, sums = (_is_tight(line, each) for each in (_PRODUCTS, _SUMS))
    if products or (products is None and sums):
        template = re.sub(f" ({_PRODUCTS}) ", r"\1", template)
    if sums and products is not False:
        template = re.sub(f" ({_SUMS}) ", r"\1", template)
    return template


@remembered
def _lines(program: Program, path: str) -> list[str]:
    return re.split(r"\r\n?|\n", program.read(path).text)


def _is_tight(line: str, operators: str) -> bool | None:
    """None if the line has no such operator."""
    found = re.search(rf"[\w)\]]( ?)(?:{operators}) ?[\w(]", line)
    return not found[1] if found else None

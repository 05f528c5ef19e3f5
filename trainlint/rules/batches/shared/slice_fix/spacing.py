"""Space the operators of a template like those on the line that it goes into."""

import re

from trainlint.api import Place, Program

_PRODUCTS = r"\*|//?"
_SUMS = r"[-+]"
_NO_ARITHMETIC = re.compile(r"""(["']).*?\1|#.*|\d[eE][-+]""")  # strings, comments and `1e-3`


def spaced_like_its_line(program: Program, place: Place, template: str) -> str:
    line = _NO_ARITHMETIC.sub("0", program.read(place.path).lines[place.span[0] - 1])
    tight_products, tight_sums = _is_tight(line, _PRODUCTS), _is_tight(line, _SUMS)
    if tight_products or (tight_products is None and tight_sums):
        template = re.sub(f" ({_PRODUCTS}) ", r"\1", template)
    if tight_sums and tight_products is not False:
        template = re.sub(f" ({_SUMS}) ", r"\1", template)
    return template


def _is_tight(line: str, operators: str) -> bool | None:
    """Whether the first of `operators` in `line` has no space before it. `None` if there is none."""
    found = re.search(rf"[\w)\]]( ?)(?:{operators}) ?[\w(]", line)
    return not found[1] if found else None

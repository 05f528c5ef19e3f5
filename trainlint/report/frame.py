"""Source lines with a span underlined."""

from collections.abc import Iterator

from trainlint.report.diagnostics import Location
from trainlint.report.terminal import Style, Terminal

_MOST_ROWS = 4  # of one span
_MOST_CHARACTERS = 160  # of one line
_LEAD = 40  # characters kept before a span when its line is cut
_TAB = "    "


def frame(location: Location, terminal: Terminal, gutter: int, *, primary: bool) -> Iterator[str]:
    """The source lines of `location`, underlined.

    A `primary` span, the finding's own, comes with the lines around it. A witness step shows one line.
    """
    region = location.region
    lines = location.source.shown_lines(region.cell)
    last = min(region.end_row, region.row + _MOST_ROWS - 1) if primary else region.row
    context = 1 if primary else 0
    mark, style = ("^", Style.FAULT) if primary else ("-", Style.FRAME)
    for row in range(max(region.row - context, 1), min(last + context, len(lines)) + 1):
        line = lines[row - 1].rstrip()
        marked = region.row <= row <= last
        if not line and not marked:
            continue
        start = region.column - 1 if row == region.row else len(line) - len(line.lstrip())
        end = region.end_column - 1 if row == region.end_row else len(line)
        before, inside, after = (_shown(part, terminal) for part in _cut(line, start, end))
        yield f"{margin(terminal, gutter, str(row))} {before}{inside}{after}".rstrip()
        if marked and (inside or row == region.row):
            underline = terminal.text(mark * max(_width(inside), 1), style)
            yield f"{margin(terminal, gutter)} {' ' * _width(before)}{underline}"


def gutter_width(location: Location) -> int:
    """The columns that the line numbers of `location` need."""
    return len(str(min(location.region.end_row, location.region.row + _MOST_ROWS - 1) + 1))


def margin(terminal: Terminal, gutter: int, number: str = "") -> str:
    return terminal.text(f"{number:>{gutter}} |", Style.FRAME)


def _cut(line: str, start: int, end: int) -> tuple[str, str, str]:
    first = max(start - _LEAD, 0) if len(line) > _MOST_CHARACTERS else 0
    stop = first + _MOST_CHARACTERS
    end = max(start, min(end, stop))
    before = ("..." if first else "") + line[first:start]
    return before, line[start:end], line[end:stop] + ("..." if stop < len(line) else "")


def _shown(text: str, terminal: Terminal) -> str:
    return terminal.text(text.replace("\t", _TAB).replace("\f", ""))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))

"""The edits that plant a fault. They name lines by number, so that no outside code is kept here.

Lines count from 1, in the original file, and ranges include both ends.

    {"delete": [7, 8]}
    {"replace": 7, "old": ".item()", "new": ""}
    {"insert": "    model.eval()", "before": 7}
    {"indent": [7, 9], "by": -4}
    {"move": [3, 4], "before": 7, "by": 4}
    {"copy": [3, 4], "before": 7, "by": 4}
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

Edit = Mapping[str, Any]


def edited(text: str, edits: Iterable[Edit]) -> str:
    """`text` after all of `edits`. Raises ValueError if one does not fit."""
    original = dict(enumerate(text.split("\n"), 1))
    kept = dict(original)
    added: dict[int, list[str]] = defaultdict(list)
    for edit in edits:
        match edit:
            case {"delete": [first, last]}:
                for row in range(first, last + 1):
                    del kept[row]
            case {"replace": row, "old": old, "new": new} if old in kept[row]:
                kept[row] = kept[row].replace(old, new, 1)
            case {"insert": line, "before": row}:
                added[row].append(line)
            case {"indent": [first, last], "by": columns}:
                kept |= {row: _shifted(kept[row], columns) for row in range(first, last + 1)}
            case {"move": [first, last], "before": row, "by": columns}:
                added[row] += [_shifted(kept.pop(moved), columns) for moved in range(first, last + 1)]
            case {"copy": [first, last], "before": row, "by": columns}:
                added[row] += [_shifted(original[copied], columns) for copied in range(first, last + 1)]
            case _:
                raise ValueError(f"this edit does not fit: {edit}")
    return "\n".join(
        line for row in original for line in (*added[row], *([kept[row]] if row in kept else []))
    )


def _shifted(line: str, columns: int) -> str:
    if not line.strip():
        return line
    return " " * columns + line if columns >= 0 else line.removeprefix(" " * -columns)

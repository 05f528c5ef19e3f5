"""Replace the source of cells inside a notebook's JSON text, without writing the rest anew."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping

from trainlint.sources.notebooks.reading import LINE_END

_Address = tuple[str | int, ...]

_DECODER = json.JSONDecoder()
_PUNCTUATION = re.compile(r"[\ufeff \t\r\n,:]*")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def replace_cell_sources(data: bytes, sources: Mapping[_Address, list[str]]) -> bytes:
    """The notebook `data` with new lines at each JSON address in `sources`."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):  # these would write this machine's byte order
        encoding += "-le" if data.startswith(codecs.BOM_LE) else "-be"
    text = data.decode(encoding, "surrogatepass")
    for (start, end), lines in sorted(_find(text, _next_value(text, 0), sources).items(), reverse=True):
        text = text[:start] + _rewritten(text, start, end, lines) + text[end:]
    return text.encode(encoding, "surrogatepass")


def _find(text: str, start: int, wanted: Mapping[_Address, list[str]]) -> dict[tuple[int, int], list[str]]:
    """The extent of each wanted value inside the object or array at `start`."""
    found = {}
    # Of keys that occur twice the last counts, as in `json`.
    members = {key: (begin, end) for key, begin, end in _members(text, start)}
    for key in {address[0] for address in wanted}:
        below = {address[1:]: lines for address, lines in wanted.items() if address[0] == key}
        found.update({members[key]: below[()]} if () in below else _find(text, members[key][0], below))
    return found


def _members(text: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    position, index = _next_value(text, start + 1), 0
    while text[position] not in "]}":
        key: str | int = index
        if text[start] == "{":
            key, position = _DECODER.raw_decode(text, position)
            position = _next_value(text, position)
        end = _DECODER.raw_decode(text, position)[1]
        yield key, position, end
        position, index = _next_value(text, end), index + 1


def _rewritten(text: str, start: int, end: int, lines: list[str]) -> str:
    """The new source in the old one's form: string or list, layout, line ends and escapes."""
    old = text[start:end]
    line_end = LINE_END.search("".join(json.loads(old)))
    code = (line_end[0] if line_end else "\n").join(lines)
    escaped = old.isascii() and "\\u" in old
    if old.startswith('"'):
        return json.dumps(code, ensure_ascii=escaped)
    items = [(begin, stop) for _, begin, stop in _members(old, 0)]
    spellings = {json.loads(old[begin:stop]): old[begin:stop] for begin, stop in items}
    opening, closing = old[: items[0][0]], old[items[-1][1] :]
    separator = old[items[0][1] : items[1][0]] if len(items) > 1 else "," + opening[1:]
    new = (spellings.get(line) or json.dumps(line, ensure_ascii=escaped) for line in _LINE.findall(code))
    return opening + separator.join(new) + closing


def _next_value(text: str, position: int) -> int:
    match = _PUNCTUATION.match(text, position)
    return match.end() if match else position

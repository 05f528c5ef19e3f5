"""Write a drafted model file as TOML."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from textwrap import wrap

from trainlint.frameworks.drafting.spellings import Export
from trainlint.frameworks.library_source.definitions import LibrarySource
from trainlint.frameworks.library_source.signatures import signatures
from trainlint.frameworks.rows import NO_ROW, Row

_WIDTH = 100
_TO_DESCRIBE = """
# --- To describe ---
#
# These are unknown code, which may do anything with its arguments. Describe those that get a model,
# an optimizer or a loss. For example, of functions that only read their arguments:
#
#     [[functions]]
#     in = "{module}"
#     names = "{name}"
#     keeps = "nothing"
#"""


def document(
    package: str, source: LibrarySource, rows: dict[Export, Row], clearing: set[Export]
) -> Iterator[str]:
    """The lines of the file that gives the exports of `package` their `rows`.

    `clearing` are the optimizers whose `step` also clears. Each gets a kind of its own.
    """
    yield f"# {package}, drafted from its source by `trainlint model`."
    yield from ("", "format = 1")
    aliases: dict[str, list[str]] = defaultdict(list)
    for export in rows:
        aliases[export.name] += export.aliases
    if any(aliases.values()):
        yield from ("", "[aliases]")
        for name, others in aliases.items():
            yield from _names(_quoted(name), others)
    own = {
        export: row
        for export, row in rows.items()
        if export.name.partition(".")[0] == package.partition(".")[0]
    }
    for export, row in own.items():
        if export in clearing and (base := row.returns):
            own[export] = replace(row, returns=replace(base, name=export.name))
            name = _quoted(export.name)
            yield from (
                "",
                f"[kinds.{name}]",
                f"title = {_quoted(base.title)}",
                f"parent = {_quoted(base.name)}",
            )
            yield from ("", "[[methods]]", f"of = {name}", 'names = "step"', 'roles = ["Gradients.CLEARS"]')
    yield from _tables({export.name: row for export, row in own.items() if row is not NO_ROW})
    if unknown := [export for export, row in own.items() if row is NO_ROW]:
        module, _, name = unknown[0].name.rpartition(".")
        yield from _TO_DESCRIBE.format(module=module, name=name).split("\n")
        for export in unknown:
            yield from wrap(
                _summary(source, export),
                _WIDTH,
                initial_indent="# ",
                subsequent_indent="#     ",
                break_long_words=False,
            )


def _tables(rows: dict[str, Row]) -> Iterator[str]:
    """One table for the names in a module that have the same row."""
    alike = defaultdict(list)
    for name, row in rows.items():
        module, _, last = name.rpartition(".")
        alike[module, tuple(_keys(row))].append(last)
    for (module, keys), names in alike.items():
        yield from ("", "[[functions]]", f"in = {_quoted(module)}", *_names("names", names), *keys)


def _keys(row: Row) -> Iterator[str]:
    roles = sorted(f"{type(role).__name__}.{role.name}" for role in row.roles)
    returns = row.returns and row.returns.name
    values = {
        "roles": roles,
        "keeps": row.keeps,
        "returns": returns,
        "gives": row.gives,
        "wraps": row.wraps,
        "note": row.note,
    }
    yield from (f"{key} = {_quoted(value)}" for key, value in values.items() if value)
    given = [name for names in row.parameters.values() for name in names]
    kept = row.keeps if isinstance(row.keeps, tuple) else ()
    by_keyword = [name for name in dict.fromkeys((*given, *kept)) if name not in row.signature]
    yield from _names("signature", [*row.signature, *(["*", *by_keyword] if by_keyword else [])])
    if pairs := [f"{role.value} = {_quoted(' '.join(names))}" for role, names in row.parameters.items()]:
        yield f"parameters = {{ {', '.join(pairs)} }}"


def _names(key: str, names: Iterable[str]) -> list[str]:
    text = " ".join(names)
    if len(key) + len(text) < _WIDTH:
        return [f"{key} = {_quoted(text)}"] if text else []
    *lines, last = wrap(text, _WIDTH, initial_indent="    ", subsequent_indent="    ", break_long_words=False)
    return [f'{key} = """', *lines, f'{last}"""']


def _quoted(value: object) -> str:
    """For names, and lists of them, TOML is written as JSON is."""
    return json.dumps(value, ensure_ascii=False)


def _summary(source: LibrarySource, export: Export) -> str:
    """Such as `acme.Trainer(model, *, epochs), with fit, save`."""
    parameters = []
    for form in signatures(source, export.definition)[:1]:
        star = ["*args"] if form.more_positional else ["*"] if form.keyword_only else []
        parameters = [
            *form.positional,
            *star,
            *form.keyword_only,
            *(["**kwargs"] if form.more_keywords else []),
        ]
    methods = [name for name in source.methods(export.definition) if not name.startswith("_")]
    return f"{export.name}({', '.join(parameters)})" + (f", with {', '.join(methods)}" if methods else "")

"""conda environment files."""

import re
from dataclasses import replace

import yaml

from trainlint.dependencies.listing import Listing
from trainlint.dependencies.readers.documents import BrokenDocument
from trainlint.dependencies.readers.requirements import read_line
from trainlint.dependencies.readers.specifiers import conda_declaration
from trainlint.sources import Source

MAX_CHARACTERS = 1 << 20  # PyYAML is slow; a full export is a fiftieth of this

# Names such as `env.yaml` are also common for settings, which are not ours to judge.
_DEPENDENCIES_KEY = re.compile(r"""^[ {]*["']?dependencies["']? *:""", re.MULTILINE)
_TOP_LEVEL_KEY = re.compile(r"""^["']?(\w+)["']? *:""", re.MULTILINE)
_SELECTOR = re.compile(r"#\s*\[.+\]")


def read_environment(source: Source) -> Listing:
    if not _may_be_environment(source.text):
        return Listing()
    by_conda, by_pip = [], Listing()
    for entry in _list_under("dependencies", _compose(source)):
        for node in _list_under("pip", entry) or [entry]:
            if not isinstance(node, yaml.ScalarNode):
                continue
            place = source.place(node.start_mark.index, node.end_mark.index)
            if node is not entry:
                read_line(node.value, place, by_pip)
            elif declaration := conda_declaration(node.value, place):
                selector = _SELECTOR.search(source.lines[place.span[0] - 1])  # `# [linux]`
                by_conda.append(replace(declaration, group=selector[0]) if selector else declaration)
    # pip runs last, and replaces what conda installed.
    replaced = {declaration.distribution for declaration in by_pip.declarations}
    by_pip.declarations[:0] = [
        declaration for declaration in by_conda if declaration.distribution not in replaced
    ]
    return by_pip


def _may_be_environment(text: str) -> bool:
    """Whether `text` looks like an environment, without parsing it.

    A conda-lock file is not one: there, each package has the key `dependencies`.
    """
    keys = set(_TOP_LEVEL_KEY.findall(text))
    if keys and "dependencies" not in keys and ("package" in keys or len(text) > MAX_CHARACTERS):
        return False
    return bool(_DEPENDENCIES_KEY.search(text))


def _compose(source: Source) -> yaml.Node | None:
    if len(source.text) > MAX_CHARACTERS:
        raise BrokenDocument(1, "Larger than the limit of 1 MB for a conda environment")
    try:
        return next(yaml.compose_all(source.text, yaml.SafeLoader), None)
    except yaml.MarkedYAMLError as error:
        row = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BrokenDocument(row, f"Invalid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise BrokenDocument(1, f"Invalid YAML: {str(error).splitlines()[0]}") from error


def _list_under(key: str, mapping: yaml.Node | None) -> list[yaml.Node]:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    match [value for name, value in pairs if name.value == key]:
        case [*_, yaml.SequenceNode(value=items)]:
            return list(items)
        case [*_, yaml.ScalarNode(value=text) as node] if text.startswith("-"):
            raise BrokenDocument(
                node.start_mark.line + 1, f"`{key}` is not a list: put a space after each `-`"
            )
    return []

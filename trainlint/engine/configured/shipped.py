"""Find the shipped configurations that each loading call may get."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce
from itertools import islice

from trainlint.engine.configured.gaps import Gap
from trainlint.engine.configured.loads import FILE_LOADERS, HYDRA_COMPOSE
from trainlint.engine.configured.paths import Pattern, pattern_of
from trainlint.engine.workspace import Workspace
from trainlint.facts.flow.dataflow import inputs_if, reachable
from trainlint.facts.program import Program
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.configuration import HYDRA_MAIN, LIGHTNING_CLI, route_of, short_name
from trainlint.interpreter.values import Call, Constant, Container, Value
from trainlint.sources.configurations import YAML, hydra
from trainlint.sources.configurations.interpolation import interpolated
from trainlint.sources.configurations.settings import Setting, merged

_MAX_SEARCHED = 200  # files that are read, or composed, to find the configurations of one call
_MAX_OPTIONS = 1_000  # files of Hydra's groups whose text is searched for presets
# Scripts read some keys only under a flag, so a file need not have them all. One key alone is chance.
_SHARE_OF_KEYS = 2 / 3
_FEWEST_KEYS = 2
_SHARE_OF_DEFAULT = 0.9  # a sibling such as `eval.yaml` has many of the keys of `train.yaml`, but not all
_MOST_GAPS = 5  # for one call; each is a cause of every check that it leaves undecided
_INITIALIZERS = ("hydra.initialize", "hydra.initialize_config_dir")


@dataclass(frozen=True)
class Shipped:
    """What one call gives when the user picks the file at `path`."""

    path: str
    setting: Setting
    is_default: bool = False  # the user need not ask for it


class Finder:
    """Finds the configurations for the loading call `load`. Any default comes first."""

    def __init__(self, workspace: Workspace, program: Program, load: Call) -> None:
        self._workspace = workspace
        self._program = program
        self._load = load
        self._homes = {program.path, *(path for path, _ in route_of(load)[1])}
        self._unreadable: list[str] = []  # files that the code or another configuration names
        self._passed_over: list[str] = []  # unreadable ones that a search has met
        self._uncomposed = ""  # the file whose defaults lists do not end
        self.files: set[str] = set()  # those that the call may read

    def shipped(self, keys: Set[str]) -> list[Shipped]:
        """`keys` are those that the code reads from the result."""
        name = short_name(self._load)
        if name in (HYDRA_MAIN, HYDRA_COMPOSE):
            found = self._hydra()
        elif name == LIGHTNING_CLI:
            found = self._lightning()
        else:
            found = self._plain(FILE_LOADERS[name], keys)
        every = [Shipped(one.path, interpolated(one.setting), one.is_default) for one in found]
        self.files.update(one.path for one in every)
        return every

    def gaps(self, found: list[Shipped], keys: Set[str]) -> list[Gap]:
        """What `shipped` had to leave out, where it gave `found` for `keys`."""
        if not keys and not found and short_name(self._load) in FILE_LOADERS:  # a file of data
            return []
        if self._uncomposed:
            return [Gap(self._load, "cycle", self._uncomposed)]
        folders = {posixpath.dirname(one.path) for one in found}
        beside = (path for path in self._passed_over if posixpath.dirname(path) in folders)
        paths = list(dict.fromkeys([*self._unreadable, *beside]))[:_MOST_GAPS]
        if paths or found:
            return [Gap(self._load, "unreadable", path, bool(found)) for path in paths]
        return [Gap(self._load, "not found")]

    def _document(self, path: str) -> Setting | None:
        self.files.add(path)
        setting = self._workspace.document(path)
        if setting is None:
            self._unreadable.append(path)
        return setting

    def _plain(self, suffixes: tuple[str, ...], keys: Set[str]) -> Iterator[Shipped]:
        pattern = pattern_of(self._program, self._load.subject)
        if not keys and (not pattern.is_literal or self._load.entry.kind == "import"):
            return
        files = [path for path in self._workspace.configurations() if path.endswith(suffixes)]
        default = self._named(pattern, files)
        if default is None and pattern.is_default and pattern.is_literal:  # the user has to give a file
            pattern = Pattern("*", is_default=True)
        if not pattern.is_literal:
            matching = (path for path in files if fnmatchcase(f"/{path}", f"*/{pattern.glob}"))
            if len(keys) >= _FEWEST_KEYS:
                fewest = max(_FEWEST_KEYS, _SHARE_OF_KEYS * len(keys))
                yield from self._closest(
                    one for one in self._read(matching) if len(keys & one.setting.entries.keys()) >= fewest
                )
            elif keys:
                yield from self._closest(one for one in self._read(matching) if self._names_code(one, *keys))
            return
        if default is None or not (setting := self._document(default)):
            return
        yield Shipped(default, setting, is_default=True)
        if pattern.is_default:
            folder = default.removesuffix(posixpath.basename(default))
            siblings = (path for path in files if path.startswith(folder) and path != default)
            yield from (one for one in self._read(siblings) if _is_like(one.setting, setting))

    def _names_code(self, shipped: Shipped, key: str) -> bool:
        """Whether `key` leads to a dotted name in the project, as with `trainer: {target: loops.Trainer}`."""
        section = shipped.setting.entries.get(key)
        names = (setting.text.split(".") for _, setting in (section.texts() if section else ()))
        return any(
            self._workspace.find_package(name[0], self._program.path, False)
            for name in names
            if name[1:] and all(map(str.isidentifier, name))
        )

    def _lightning(self) -> Iterator[Shipped]:
        files = [path for path in self._workspace.configurations() if path.endswith(YAML)]
        defaults, given = (self._files_in(keyword, files) for keyword in ("parser_kwargs", "args"))
        base = [_fit_section(setting) for setting in map(self._document, [*defaults, *given]) if setting]
        if base and "model" in (whole := reduce(_overridden, base)).entries:
            yield Shipped([*defaults, *given][-1], whole, is_default=True)
        if given:  # the code chooses its files, and no command line is read
            return
        others = self._read(path for path in files if path not in defaults)
        yield from self._closest(
            Shipped(one.path, reduce(_overridden, [*base, section]))
            for one in others
            if (model := (section := _fit_section(one.setting)).entries.get("model")) and model.entries
        )

    def _files_in(self, keyword: str, files: list[str]) -> list[str]:
        """Those of `files` that the call's argument `keyword` names, also as in `--config=a.yaml`."""
        given = self._load.keywords.get(keyword)
        values = reachable([given], inputs_if(lambda _: True)) if given else ()
        texts = sorted((value for value in values if type(value) is Constant), key=lambda text: text.site)
        paths = (Constant(str(text.value).removeprefix("--config=")) for text in texts)
        named = (self._named(pattern_of(self._program, path), files) for path in paths)
        return list(dict.fromkeys(filter(None, named)))

    def _hydra(self) -> Iterator[Shipped]:
        load, is_main = self._load, short_name(self._load) == HYDRA_MAIN
        calls = reversed([load] if is_main else self._program.events(Call))
        opener = next((call for call in calls if is_main or short_name(call) in _INITIALIZERS), None)
        folder = self._folder(_argument(opener, 0, "config_path", "config_dir"), opener) if opener else None
        if folder is None:
            return
        overrides = _overrides(None if is_main else _argument(load, 1, "overrides"), folder)
        given = _argument(load, int(is_main), "config_name")
        wanted = pattern_of(self._program, given)
        name = hydra.name_of(wanted.glob) if wanted.is_literal else None
        if overrides is None or not (name or is_none(given)):
            return
        default = hydra.compose(folder, name, overrides) if name else None
        if name and default:
            yield Shipped(folder.files[name], default.setting, is_default=True)
        elif name and name in folder.files and not self._unreadable:
            self._uncomposed = folder.files[name]
        if name and not (default and is_main):
            return
        chosen = set(default.names if default else ())
        for other in islice((other for other in folder.files if "/" not in other), _MAX_SEARCHED):
            composed = None if other in chosen else hydra.compose(folder, other, overrides)
            if composed and (not default or _is_like(composed.setting, default.setting)):
                chosen |= composed.names
                yield Shipped(folder.files[other], composed.setting)
        if name and default:
            yield from _with_other_options(folder, name, default, chosen)

    def _folder(self, given: Value | None, opener: Call) -> hydra.Folder | None:
        """Hydra takes a relative `config_path` from the file that names it."""
        files = [path for path in self._workspace.configurations() if path.endswith(YAML)]
        folders = {"", *(path[:end] for path in files for end, mark in enumerate(path) if mark == "/")}
        found: str | None
        if given is None or type(given) is Constant:
            relative = str(given.value or "") if given else ""
            found = posixpath.normpath(posixpath.join("/", opener.context.path, "..", relative))[1:]
        else:
            found = self._named(pattern_of(self._program, given), folders)
        if found is None:
            return None
        prefix = f"{found}/".lstrip("/")
        named = {hydra.name_of(path.removeprefix(prefix)): path for path in files if path.startswith(prefix)}
        return hydra.Folder(named, self._document, lambda path: self._workspace.read(path).text)

    def _named(self, pattern: Pattern, paths: Iterable[str]) -> str | None:
        """The one of `paths` that `pattern` names, from the nearest folder at or above the code."""
        starts = {
            path.removesuffix(pattern.glob): path
            for path in paths
            if pattern.is_literal and f"/{path}".endswith(f"/{pattern.glob}")
        }
        above = [start for start in starts if any(home.startswith(start) for home in self._homes)]
        return starts[max(above, key=lambda start: (len(start), start))] if above else None

    def _read(self, paths: Iterable[str]) -> Iterator[Shipped]:
        """Those of `paths` that parse. Hidden folders hold tools' files and the records of past runs."""
        visible = (path for path in paths if "/." not in f"/{path}")
        for path in sorted(visible, key=self._nearness, reverse=True)[:_MAX_SEARCHED]:
            if setting := self._workspace.document(path):
                yield Shipped(path, setting)
            else:
                self._passed_over.append(path)

    def _closest(self, found: Iterable[Shipped]) -> list[Shipped]:
        """In a repository of several projects, the files further away belong to other scripts."""
        every = list(found)
        best = max((self._nearness(one.path) for one in every), default=0)
        return [one for one in every if self._nearness(one.path) == best]

    def _nearness(self, path: str) -> int:
        return posixpath.commonprefix([path, self._program.path]).count("/")


def _with_other_options(
    folder: hydra.Folder, name: str, default: hydra.Composed, chosen: Set[str]
) -> Iterator[Shipped]:
    """The file `name` with each preset, and each option that is not `chosen` by another configuration.

    An option that a preset chooses is meant to go with that preset's other choices.
    """
    slots: dict[str, list[str]] = defaultdict(list)
    for slot in (*default.groups, *default.derived):
        slots[slot.partition("@")[0]] += [slot] if slot in default.groups else []
    picks = []
    for option in islice((one for one in folder.files if "/" in one and one not in chosen), _MAX_OPTIONS):
        groups = [option[:end] for end, mark in enumerate(option) if mark == "/"]
        is_preset = hydra.is_preset(folder, option)
        group = next((inner for inner in reversed(groups) if inner in slots), groups[0])
        for slot in slots.get(group, [group] if is_preset else []):  # a new group is added, as by `+task=a`
            picks.append((is_preset, option, {slot: option.removeprefix(f"{group}/")}))
    picks.sort(key=lambda pick: not pick[0])
    composed = [
        (option, whole)
        for _, option, overrides in picks[:_MAX_SEARCHED]
        if (whole := hydra.compose(folder, name, overrides))
    ]
    parts = {part for option, whole in composed for part in whole.names - {option}}
    return (Shipped(folder.files[option], whole.setting) for option, whole in composed if option not in parts)


def _overrides(given: Value | None, folder: hydra.Folder) -> dict[str, str] | None:
    """The options that `compose(overrides=[...])` chooses. None if it may change what is built otherwise."""
    overrides = {}
    for item in given.contents if type(given) is Container else ():
        key, _, option = (
            str(item.value).lstrip("+").partition("=") if type(item) is Constant else ("", "", "")
        )
        if f"{key.partition('@')[0]}/{option}" in folder.files:
            overrides[key] = option
        elif not option.replace(".", "").replace("e-", "").isdigit():
            return None
    return overrides


def _argument(call: Call, position: int, *names: str) -> Value | None:
    given: Sequence[Value | None] = [*map(call.keywords.get, names), *call.arguments[position : position + 1]]
    return next(filter(None, given), None)


def _is_like(other: Setting, default: Setting) -> bool:
    """Whether `other` may stand in for `default`. Another top-level class may be another script's."""
    shared = other.entries.keys() & default.entries.keys()
    targets = {one.entries["_target_"].text for one in (other, default) if "_target_" in one.entries}
    return len(targets) <= 1 and len(shared) >= max(1, _SHARE_OF_DEFAULT * len(default.entries))


def _fit_section(setting: Setting) -> Setting:
    return setting.entries.get("fit", setting)


def _overridden(base: Setting, override: Setting) -> Setting:
    """As `merged`, but a section that names its class does not inherit the arguments of another."""
    kept = {
        key: section
        for key, section in base.entries.items()
        if key not in override.entries or "class_path" not in override.entries[key].entries
    }
    return merged(Setting(kept, base.path, base.row), override)

"""The calls that load a configuration, and the keys that the code reads from each."""

from collections import defaultdict
from collections.abc import Iterator

from trainlint.facts.program import Program
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.configuration import CONVERTS, HYDRA_MAIN, LIGHTNING_CLI, short_name
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Choice, Constant, Container, Item, Value
from trainlint.sources.configurations import JSON, TOML, YAML

HYDRA_COMPOSE = "hydra.compose"

# The suffixes of the files that each function reads.
FILE_LOADERS = {
    **dict.fromkeys(["yaml.load", "yaml.safe_load", "yaml.full_load", "yaml.unsafe_load"], YAML),
    **dict.fromkeys(["ruamel.load", "ruamel.safe_load"], YAML),
    "omegaconf.load": YAML + JSON,
    **dict.fromkeys(["json.load", "json.loads"], JSON),
    **{f"{package}.{name}": TOML for package in ("toml", "tomli", "tomllib") for name in ("load", "loads")},
}
_LOADERS = frozenset({*FILE_LOADERS, HYDRA_MAIN, HYDRA_COMPOSE, LIGHTNING_CLI})
_PASSES_ON = CONVERTS | {"omegaconf.merge", "omegaconf.unsafe_merge"}
_MAX_WRAPPERS = 5  # copies and wrappers around one loaded file


def loads_in(program: Program) -> list[Call]:
    return [call for call in program.events(Call) if call.function is None and short_name(call) in _LOADERS]


def keys_read(program: Program, loads: list[Call]) -> dict[Value, set[str]]:
    """For each of `loads`, the keys at its top level that the code needs and does not set itself."""
    wanted = set(loads)
    methods = {call.callee for call in program.events(Call)}
    reads: list[tuple[Value, object]] = [
        (read.base, read.attribute)
        for read in program.trace.derived_by_class.get(Attribute, ())
        if read not in methods
    ]
    reads += [(item.base, item.key.value) for item in program.events(Item) if type(item.key) is Constant]
    for call in program.events(Call):
        match call:
            case Call(method="pop", receiver=Value() as base, arguments=[Constant(value=key)]):
                reads.append((base, key))
            case Call(arguments=[base, *_]) if short_name(call) == "hydra.instantiate":
                reads.append((base, "_target_"))
    written = {
        write.key.value if type(write.key) is Constant else write.target
        for write in program.events(Write)
        if write.owner and not wanted.isdisjoint(_origins(write.owner))
    }
    keys: dict[Value, set[str]] = defaultdict(set)
    for base, name in reads:
        if isinstance(name, str) and name not in written:
            for load in wanted.intersection(_origins(base)):
                keys[load].add(name)
    return keys


def alternative_loads(program: Program, loads: list[Call]) -> dict[Value, set[Call]]:
    """For each of `loads`, those that another branch makes for the same path, as for YAML and for JSON."""
    found: dict[Value, set[Call]] = defaultdict(set)
    for choice in program.trace.derived_by_class.get(Choice, ()):
        if choice.then in loads or choice.otherwise in loads:
            either = [load for load in loads if load in options(choice)]
            for load in either:
                found[load].update(other for other in either if _reads_the_same_path(load, other))
    return found


def _reads_the_same_path(one: Call, other: Call) -> bool:
    def path(load: Call) -> Value | None:
        given = load.subject
        while type(given) is Call and (given.api == "builtins.open" or given.method in ("read", "read_text")):
            given = given.subject
        return given

    return one.frame is other.frame and path(one) is path(other)


def _origins(value: Value) -> Iterator[Value]:
    """`value`, and the values that it is a copy or a wrapper of."""
    level = [value]
    for _ in range(_MAX_WRAPPERS):
        found = [option for holder in level[:_MAX_WRAPPERS] for option in options(holder)]
        yield from found
        level = []
        for option in found:
            if type(option) is Call and short_name(option) in _PASSES_ON:
                level += option.given
                lists = (given for given in option.keywords.values() if type(given) is Container)
                level += [layer for spread in lists for layer in spread.loose]  # as in `merge(*loaded)`
            elif type(option) is Container and option.collection == "dict":  # as in `dict(loaded, **more)`
                level += [item.base for item in option.loose[:_MAX_WRAPPERS] if type(item) is Item]
        if not level:
            return

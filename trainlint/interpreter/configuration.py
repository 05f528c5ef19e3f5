"""What a trace is told about configuration files. Without it, all that they hold is unknown."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trainlint.interpreter.contexts import Frame, Site
from trainlint.interpreter.values import Api, Call, Class, Value
from trainlint.sources.configurations.settings import Setting

Route = tuple[str, tuple[Site, ...]]  # what is called, where, and the followed calls around that

HYDRA_MAIN = "hydra.main"
LIGHTNING_CLI = "lightning.LightningCLI"
# These give the same settings again, as a copy or with the entries as attributes.
CONVERTS = frozenset(
    """omegaconf.create omegaconf.DictConfig omegaconf.to_container omegaconf.to_object omegaconf.structured
    easydict.EasyDict addict.Dict munch.Munch munch.munchify munch.fromDict box.Box attrdict.AttrDict
    dotmap.DotMap ml_collections.ConfigDict types.SimpleNamespace argparse.Namespace
    copy.copy copy.deepcopy builtins.vars""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Configuration:
    """One shipped configuration: what each call that loads a file gives."""

    loaded: Mapping[Route, Setting]
    fixed: frozenset[Setting] | None = None  # if given, every other value is only a default
    made: dict[tuple[Setting, Frame | None], Value] = field(
        default_factory=dict
    )  # by the one trace that uses this


def route_of(call: Call) -> Route:
    """Identifies `call` across the traces of a file, also in a helper that loads several files."""
    frames = (context.site for context in call.chain() if type(context) is Frame)
    return short_name(call), (call.site, *frames)


def short_name(call: Call) -> str:
    """The package and last name of a library's callee, or of its base class: `hydra.instantiate`."""
    callee = call.callee
    if type(callee) is Class:
        callee = next(iter(callee.foreign_bases), callee)
    if type(callee) is not Api:
        return ""
    return f"{callee.qualified.partition('.')[0]}.{callee.qualified.rpartition('.')[2]}"

"""The environment variables that a program sets."""

from dataclasses import dataclass

from trainlint.facts.constants import constant
from trainlint.facts.library_names import ENVIRONMENT
from trainlint.facts.order.positions import in_order_of
from trainlint.facts.program import Program, remembered
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Api, Call, Container, Value

_SETS_VARIABLE = frozenset({"os.putenv", "os.environ.setdefault", "os.environ.__setitem__"})


@dataclass(frozen=True)
class VariableSetting:
    event: Node
    name: str
    value: Value


@remembered
def environment_settings(program: Program) -> list[VariableSetting]:
    """The places that set an environment variable of a known name, in order."""
    found: list[tuple[Node, object, Value]] = [
        (write, _literal(program, write.key), write.value)
        for write in program.events(Write)
        if isinstance(write.owner, Api) and write.owner.qualified == ENVIRONMENT
    ]
    for call in program.events(Call):
        if call.api in _SETS_VARIABLE and len(call.arguments) == 2:
            key, value = call.arguments
            found.append((call, _literal(program, key), value))
        elif call.api == "os.environ.update":
            dicts = [given.entries.values for given in call.arguments if isinstance(given, Container)]
            found += [(call, name, value) for entries in dicts for name, value in entries.items()]
            found += [(call, name, value) for name, value in call.keywords.items()]
    settings = [VariableSetting(event, name, value) for event, name, value in found if isinstance(name, str)]
    return in_order_of(settings, lambda setting: setting.event)


def _literal(program: Program, value: Value | None) -> object:
    known = constant(program, value)
    return known.value if known else None

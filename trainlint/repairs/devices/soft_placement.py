"""Turn soft placement on in a program's sessions, keeping what else their configs set."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.devices.scopes import soft_placement_writes
from trainlint.facts.program import remembered
from trainlint.facts.source_code import place_of
from trainlint.frameworks.tensorflow.runtime import SOFT_PLACEMENT
from trainlint.frameworks.versions.eras import TENSORFLOW, TENSORFLOW_V1
from trainlint.link.flow import is_none, options
from trainlint.link.values import Api, Call, Value
from trainlint.remedies import Remedy
from trainlint.remedies.general import Combined, ReplaceText, SetKeyword
from trainlint.repairs.expressions import written_arguments

_MESSAGE = "Allow soft placement; this also hides a missing GPU"
_FEWEST_BEFORE_CONFIG = 3  # parameters of the monitored sessions


@remembered
def allow_soft_placement(program: Program, sessions: tuple[Call, ...]) -> Remedy | None:
    """`sessions` are certain to have it off."""
    edits: list[Remedy | None] = []
    for session in sessions:
        configs = options(given) if (given := session.argument("config")) else []
        if not configs or any(map(is_none, configs)):
            edits.append(_with_new_config(session, given))
        for config in configs:
            edits += _switched_on(program, config) if isinstance(config, Call) else []
    if None in edits:
        return None
    return Combined(remedies=tuple(dict.fromkeys(filter(None, edits))), safe=True, message=_MESSAGE)


def _switched_on(program: Program, config: Call) -> list[Remedy | None]:
    edits: list[Remedy | None] = [
        ReplaceText(
            place=place_of(write.statement.value, write), template="True", safe=True, message=_MESSAGE
        )
        if isinstance(write.statement, syntax.Assign) and write.statement.targets == [write.syntax]
        else None
        for write in soft_placement_writes(program, config)
    ]
    return [
        *edits,
        SetKeyword(place=config.place, name=SOFT_PLACEMENT, template="True", safe=True, message=_MESSAGE),
    ]


def _with_new_config(session: Call, given: Value | None) -> Remedy | None:
    code, callee = session.syntax, session.callee
    if not (isinstance(code, syntax.Call) and isinstance(callee, Api)):
        return None
    if "config" not in session.row.signature and len(session.arguments) > _FEWEST_BEFORE_CONFIG:
        return None
    module = _module_code(code.callee, callee)
    parts = [place_of(module, session)] if module else []
    package = TENSORFLOW if callee.written == callee.qualified else TENSORFLOW_V1

    def spelt(name: str) -> str:
        return f"{{0}}.{name}" if module else f"{{{package}.{name}|{TENSORFLOW_V1}.{name}}}"

    settings = f"{SOFT_PLACEMENT}=True"
    if callee.qualified.endswith(".InteractiveSession"):  # its default, which any config replaces
        settings += f", gpu_options={spelt('GPUOptions')}(allow_growth=True)"
    template = f"{spelt('ConfigProto')}({settings})"
    if given:
        passed = next((each for each, value in written_arguments(session) if value is given), None)
        if passed is None:
            return None
        if not isinstance(passed, syntax.Constant):  # another caller may pass a config
            template = f"{{{len(parts)}}} or {template}"
            parts.append(place_of(passed, session))
    signature = session.row.signature.split()
    position = signature.index("config") if "config" in signature else None
    return SetKeyword(
        place=session.place,
        name="config",
        template=template,
        parts=tuple(parts),
        position=position,
        safe=True,
        message=_MESSAGE,
    )


def _module_code(code: syntax.Expression, callee: Api) -> syntax.Expression | None:
    """`tf` in `tf.Session` and in `tf.train.MonitoredTrainingSession`, however the file got it."""
    if callee.written.replace(TENSORFLOW_V1, TENSORFLOW) != callee.qualified:
        return None
    for name in reversed(callee.qualified.split(".")[1:]):
        if not (isinstance(code, syntax.Attribute) and code.name == name):
            return None
        code = code.base
    return code

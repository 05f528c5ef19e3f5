"""Turn soft placement on in a program's sessions, keeping what else their configs set."""

from trainlint.api import Program, remembered
from trainlint.api.code import caught_errors, place_of, syntax, written_arguments
from trainlint.api.fixes import Codemod, Combined, ReplaceExpression, SetKeyword
from trainlint.api.flow import is_none
from trainlint.api.graphs import graph_runs
from trainlint.api.trace import Api, Call, TryBody
from trainlint.api.versions import TENSORFLOW, TENSORFLOW_V1, declares_tensorflow
from trainlint.rules.devices.shared.sessions import SOFT_PLACEMENT, configs_of, soft_placement_writes

_PLACEMENT_ERRORS = frozenset({"InvalidArgumentError", "OpError", "Exception", "BaseException"})
_FEWEST_BEFORE_CONFIG = 3  # in a monitored session, one more positional argument may be the config


@remembered
def allow_soft_placement(program: Program, sessions: tuple[Call, ...]) -> Codemod | None:
    """The fix for `sessions`, which come from `strict_sessions`."""
    edits: list[Codemod | None] = []
    for session in sessions:
        configs = configs_of(session)
        if any(map(is_none, configs)):
            edits.append(_with_new_config(program, session))
        for config in configs:
            edits += _switched_on(program, config) if isinstance(config, Call) else []
    if None in edits:
        return None
    return Combined(
        codemods=tuple(dict.fromkeys(filter(None, edits))),
        safe=not _may_expect_failure(program),
        message="Allow soft placement; this also hides a missing GPU",
        suits_every_run=True,
    )


@remembered
def _may_expect_failure(program: Program) -> bool:
    """Whether the program catches the error of a session, perhaps to find out if there is a GPU."""
    return any(
        caught_errors(handler) & _PLACEMENT_ERRORS
        for attempt in program.events(TryBody)
        if isinstance(attempt.syntax, syntax.Try) and graph_runs(program, attempt)
        for handler in attempt.syntax.handlers
        if not any(isinstance(line, syntax.Leave) and line.keyword == "raise" for line in handler.body)
    )


def _switched_on(program: Program, config: Call) -> list[Codemod | None]:
    edits: list[Codemod | None] = [
        ReplaceExpression(place=place_of(write.statement.value, write), template="True")
        if isinstance(write.statement, syntax.Assign) and write.statement.targets == [write.syntax]
        else None
        for write in soft_placement_writes(program, config)
    ]
    return [*edits, SetKeyword(place=config.place, name=SOFT_PLACEMENT, template="True")]


def _with_new_config(program: Program, session: Call) -> Codemod | None:
    """Pass `config=tf.ConfigProto(allow_soft_placement=True)`, spelt as the file spells its session."""
    code, callee, signature = session.syntax, session.callee, session.row.signature
    if not (isinstance(code, syntax.Call) and isinstance(callee, Api)):
        return None
    if "config" not in signature and len(session.arguments) > _FEWEST_BEFORE_CONFIG:
        return None
    module = _module_code(code.callee, callee)
    parts = [place_of(module, session)] if module else []
    package = TENSORFLOW if callee.written == callee.qualified else TENSORFLOW_V1
    if declares_tensorflow(program, "<2"):  # early releases have no `compat.v1`
        package = TENSORFLOW

    def spelt(name: str) -> str:
        return f"{{0}}.{name}" if module else f"{{{package}.{name}|{TENSORFLOW_V1}.{name}}}"

    settings = f"{SOFT_PLACEMENT}=True"
    if callee.qualified.endswith(".InteractiveSession"):  # its default, which any config replaces
        settings += f", gpu_options={spelt('GPUOptions')}(allow_growth=True)"
    template = f"{spelt('ConfigProto')}({settings})"
    if given := session.argument("config"):
        passed = next((written for written, value in written_arguments(session) if value is given), None)
        if passed is None:
            return None
        if not isinstance(passed, syntax.Constant):  # another caller may pass a config
            template = f"{{{len(parts)}}} or {template}"
            parts.append(place_of(passed, session))
    return SetKeyword(
        place=session.place,
        name="config",
        template=template,
        parts=tuple(parts),
        position=signature.index("config") if "config" in signature else None,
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

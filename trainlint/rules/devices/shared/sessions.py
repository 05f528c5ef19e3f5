"""The configs of TensorFlow's sessions.

With soft placement, an op that cannot run on its device runs on another. A strict session raises an error.
"""

from trainlint.api import Program, remembered
from trainlint.api.flow import is_none, options, truth
from trainlint.api.graphs import is_graph_mode
from trainlint.api.objects import known_changes, unknown_calls_given
from trainlint.api.order import is_later
from trainlint.api.roles import Graph
from trainlint.api.trace import Call, Constant, Context, Node, Value, Write

SOFT_PLACEMENT = "allow_soft_placement"  # a keyword and a field of a config


def configs_of(session: Call) -> list[Value]:
    """All that the config of `session` may be. If none is passed, that is the constant `None`."""
    return options(session.argument("config") or Constant(None))


def has_known_config(program: Program, session: Call) -> bool:
    """Whether `session` has no config, or one whose settings are all in the code that was followed."""
    return not session.spread and all(
        is_none(config) or _is_known(program, config) for config in configs_of(session)
    )


@remembered
def _is_known(program: Program, config: Value) -> bool:
    is_spelt_out = isinstance(config, Call) and Graph.SESSION_CONFIG in config.roles and not config.spread
    return is_spelt_out and not unknown_calls_given(program, config)


def strict_sessions(program: Program, scope: Node) -> list[Call]:
    """The sessions that may run what `scope` builds, if all of them are certain to be strict."""
    return _strict_sessions_in(program, _where_sessions_are(program, scope))


def is_placed_softly(program: Program, scope: Node) -> bool:
    """Whether all that `scope` builds is certain to run with soft placement."""
    return _is_soft_in(program, _where_sessions_are(program, scope))


def _where_sessions_are(program: Program, scope: Node) -> Context | None:
    """The function of `scope` if that goes on to open a session, else its entry, else the whole program."""
    if scope.frame and (own := _sessions_in(program, scope.frame)) and is_later(own[-1], scope):
        return scope.frame
    return scope.entry if _sessions_in(program, scope.entry) else None


@remembered
def _sessions_in(program: Program, context: Context | None) -> list[Call]:
    return program.calls(Graph.OPENS_SESSION, inside=context)


@remembered
def _strict_sessions_in(program: Program, context: Context | None) -> list[Call]:
    sessions = _sessions_in(program, context)
    if program.calls(Graph.SOFT_SESSION, inside=context):
        return []
    configs = (config for session in sessions for config in configs_of(session))
    is_off = all(_soft_placement_values(program, config) <= {False} for config in configs)
    return sessions if is_off and all(has_known_config(program, session) for session in sessions) else []


@remembered
def _is_soft_in(program: Program, context: Context | None) -> bool:
    sessions = _sessions_in(program, context)
    if not sessions:  # eager code and Keras's own session place softly
        return bool(program.calls(Graph.SOFT_SESSION, inside=context)) or not is_graph_mode(program)
    configs = (config for session in sessions for config in configs_of(session))
    return all(_soft_placement_values(program, config) == {True} for config in configs)


@remembered
def _soft_placement_values(program: Program, config: Value) -> set[bool | None]:
    """What the option is set to anywhere. `None` stands for an unknown value."""
    values = [write.value for write in soft_placement_writes(program, config)]
    if isinstance(config, Call) and SOFT_PLACEMENT in config.keywords:
        values.append(config.keywords[SOFT_PLACEMENT])
    return {truth(program, value) for value in values}


def soft_placement_writes(program: Program, config: Value) -> list[Write]:
    """The statements such as `config.allow_soft_placement = False`."""
    changes = known_changes(program, config)
    return [change for change in changes if isinstance(change, Write) and change.target == SOFT_PLACEMENT]

"""Make a train op depend on `UPDATE_OPS`.

That collection has the updates of every layer, so each run of the op must supply the inputs of all of them.
"""

from trainlint.api import Program
from trainlint.api.code import syntax
from trainlint.api.fixes import Codemod, WrapInScope
from trainlint.api.flow import ANYTHING, is_none, options, reached_by, sources_of
from trainlint.api.graphs import (
    adds_nodes,
    is_symbolic,
    may_use_tensorflow,
    runs_fetching,
    supplies_training_data,
)
from trainlint.api.libraries import words
from trainlint.api.objects import Maker, known_changes, maker_of, objects_in
from trainlint.api.order import all_scopes, happens_before, is_earlier, latest_before
from trainlint.api.roles import Graph, Reuse, Training
from trainlint.api.trace import Call, Choice, Container, Item, Unknown, Value, Write
from trainlint.api.versions import graph_api
from trainlint.rules.training.update_ops_not_run.batch_norms import updating_layers

_PLACEHOLDERS = words("""keras.backend.placeholder keras.Input keras.layers.Input tensorflow.placeholder
    tensorflow.sparse.placeholder tensorflow.sparse_placeholder""")
_MADE_FOR_FEEDING = _PLACEHOLDERS | {"tensorflow.placeholder_with_default"}
_MAY_BE_MODEL_CODE = Maker.UNKNOWN_CODE & ~(Maker.STANDARD_LIBRARY | Maker.FRAMEWORK)


def depend_on_updates(program: Program, layer: Call, train_op: Call) -> Codemod | None:
    train_ops = [op for op in program.calls(Graph.TRAIN_OP) if Training.UPDATE in op.roles]
    statement = train_op.statement
    if layer.receiver or train_ops != [train_op] or not isinstance(statement, (syntax.Assign, syntax.Leave)):
        return None
    wrapped = [call for call in program.events(Call) if call.statement is statement]
    # Any other op of the statement, such as a variable's first value, would wait for the updates too.
    if statement.value is not train_op.syntax or any(
        call.function or adds_nodes(program, call) for call in wrapped if call is not train_op
    ):
        return None
    earlier = latest_before(program.events(Call), train_op)
    layers = updating_layers(program) + [call for call in earlier if _may_build_layers(program, call)]
    needed = set(sources_of(program, [train_op], ANYTHING))
    if not all(
        call in needed and is_earlier(call, wrapped[0]) and not _is_in_callback(call) for call in layers
    ):
        return None
    if not _supplies_inputs(program, train_op, layers):
        return None
    tf = graph_api(program)
    return WrapInScope(
        safe=False,
        message="Run `UPDATE_OPS` before each training step",
        place=train_op.statement_place,
        template=f"{{{tf}.control_dependencies}}({{{tf}.get_collection}}({{{tf}.GraphKeys}}.UPDATE_OPS))",
    )


def _may_build_layers(program: Program, call: Call) -> bool:
    """Whether `call` may add batch norm that trainlint cannot see."""
    if call.api == "tensorflow.train.import_meta_graph":  # it brings collections along
        return True
    if call.is_discarded:
        return False
    if may_use_tensorflow(call) and not supplies_training_data(program, call):
        return True
    return maker_of(call) in _MAY_BE_MODEL_CODE and any(is_symbolic(program, given) for given in call.given)


def _is_in_callback(layer: Call) -> bool:
    """Nothing outside a branch of `cond`, or the body of `while_loop`, can depend on the ops in it."""
    callers = (scope.value for scope in all_scopes(layer))
    return any(
        isinstance(caller, Call) and Graph.ADDS_NODES in caller.roles and caller.callback_results
        for caller in callers
    )


def _supplies_inputs(program: Program, train_op: Call, layers: list[Call]) -> bool:
    """Whether each run of `train_op` feeds the placeholders of `layers`, and reads their other inputs."""
    inputs = set(filter(_is_input, sources_of(program, layers, ANYTHING)))
    feeds = [_always_fed(program, run) for run in runs_fetching(program, train_op)]
    placeholders = set(filter(_is_placeholder, inputs)) if feeds else set()
    if any(fed is None or not placeholders <= fed for fed in feeds):
        return False
    unfed = inputs - placeholders
    # Feeding a tensor that is not a placeholder cuts the op off from what that tensor is made from.
    cuts = {
        key
        for fed in feeds
        for key in fed or ()
        if isinstance(key, Call) and key.api not in _MADE_FOR_FEEDING
    }
    if not unfed.isdisjoint(sources_of(program, cuts, ANYTHING)):
        return False
    forks = [
        options(tensor)
        for tensor in sources_of(program, [train_op], ANYTHING)
        if isinstance(tensor, (Choice, Item)) and is_symbolic(program, tensor)
    ]
    return not any(_is_on_one_side(program, reader, forks) for reader in unfed if isinstance(reader, Call))


def _is_on_one_side(program: Program, reader: Call, forks: list[list[Value]]) -> bool:
    """Whether only some alternatives of a fork need `reader`, as in `a + b if flag else a`."""
    dependents = set(reached_by(program, [reader], ANYTHING)) if forks else set()
    return any(len({tensor in dependents for tensor in fork}) > 1 for fork in forks)


def _is_placeholder(value: Value) -> bool:
    return isinstance(value, Call) and value.api in _PLACEHOLDERS


def _is_input(value: Value) -> bool:
    return _is_placeholder(value) or Reuse.ACTS_ONCE_PER_RUN in value.roles or isinstance(value, Unknown)


def _always_fed(program: Program, run: Call) -> set[Value] | None:
    """The keys that the feed of `run` has on every path. None if the feed is unknown."""
    given = run.argument("feed_dict")
    keys: list[set[Value]] = []
    for feed in options(given) if given else []:
        if is_none(feed):
            keys.append(set())
        elif isinstance(feed, Container):
            optional = [
                write.key
                for write in known_changes(program, feed)
                if isinstance(write, Write) and write.key and not happens_before(program, write, run).always
            ]
            keys.append(set(objects_in(feed.loose_keys)).difference(objects_in(optional)))
        else:
            return None
    return set.intersection(*keys) if keys else set()

"""Make a train op run the updates of batch norm."""

from trainlint import syntax
from trainlint.autofix.codemods import WrapInScope
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.graph_mode.graphs import adds_nodes, is_symbolic
from trainlint.facts.graph_mode.unknown_code import gives_data, is_foreign
from trainlint.facts.libraries import is_from_absent_module
from trainlint.facts.versions.eras import graph_api
from trainlint.frameworks.roles import Graph, Training
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.values import Call
from trainlint.rules.training.update_ops_not_run.fed_inputs import supplies_inputs
from trainlint.rules.training.update_ops_not_run.moving_averages import updating_layers

_GRAPH_IMPORTERS = frozenset({"tensorflow.train.import_meta_graph"})  # they bring collections along


def depend_on_updates(program: Program, layer: Call, train_op: Call) -> Codemod | None:
    """The collection holds the updates of every layer, so the op must be fed the inputs of each."""
    train_ops = [each for each in program.calls(Graph.TRAIN_OP) if Training.UPDATE in each.roles]
    statement = train_op.statement
    if layer.receiver or train_ops != [train_op] or not isinstance(statement, (syntax.Assign, syntax.Leave)):
        return None
    own = [each for each in program.events(Call) if each.statement is statement]
    # Any other op of the statement, such as a variable's first value, would wait for the updates too.
    if statement.value is not train_op.syntax or any(
        each.function or adds_nodes(program, each) for each in own if each is not train_op
    ):
        return None
    needed = set(origins([train_op]))
    unseen = [
        call
        for call in program.events(Call)
        if call.index < train_op.index and _may_hide_layers(program, call)
    ]
    if not all(
        each in needed and each.index < own[0].index and not _is_in_callback(each)
        for each in (*updating_layers(program), *unseen)
    ):
        return None
    if not supplies_inputs(program, train_op, [*updating_layers(program), *unseen]):
        return None
    tf = graph_api(program)
    return WrapInScope(
        safe=False,
        message="Run `UPDATE_OPS` before each training step",
        place=train_op.statement_place,
        template=f"{{{tf}.control_dependencies}}({{{tf}.get_collection}}({{{tf}.GraphKeys}}.UPDATE_OPS))",
    )


def _may_hide_layers(program: Program, call: Call) -> bool:
    if call.api in _GRAPH_IMPORTERS:
        return True
    if call.is_discarded:
        return False
    if is_foreign(call) and not gives_data(program, call):
        return True
    is_unseen = call.is_opaque and (call.api is None or is_from_absent_module(call))
    return is_unseen and any(is_symbolic(program, each) for each in call.given)


def _is_in_callback(layer: Call) -> bool:
    """Nothing outside a branch of `cond`, or the body of `while_loop`, can depend on the ops in it."""
    return any(
        isinstance(each, Scope) and isinstance(each.value, Call) and _builds_with_callback(each.value)
        for each in layer.chain()
    )


def _builds_with_callback(call: Call) -> bool:
    return Graph.ADDS_NODES in call.roles and bool(call.callback_results)

"""Make a train op run the updates of batch norm."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.dataflow import origins
from trainlint.facts.graph_mode.moving_averages import deferring_layers
from trainlint.frameworks.roles.core import Graph, Training
from trainlint.frameworks.versions.eras import first_version_module
from trainlint.link.values import Api, Call
from trainlint.remedies import Remedy
from trainlint.remedies.general import WrapInScope


def depend_on_updates(program: Program, layer: Call, train_op: Call) -> Remedy | None:
    """The collection holds the updates of every layer, so the op must be fed the inputs of each."""
    train_ops = [each for each in program.calls(Graph.TRAIN_OP) if Training.UPDATE in each.roles]
    if (
        layer.receiver
        or train_ops != [train_op]
        or not isinstance(train_op.statement, (syntax.Assign, syntax.Leave))
    ):
        return None
    own = [each for each in program.events(Call) if each.statement is train_op.statement]
    needed = set(origins([train_op]))
    if not all(each in needed and each.index < own[0].index for each in deferring_layers(program)):
        return None
    tf = first_version_module(layer.callee.written if isinstance(layer.callee, Api) else "")
    return WrapInScope(
        safe=False,
        message="Run `UPDATE_OPS` before each training step",
        place=train_op.statement_place,
        template=f"{{{tf}.control_dependencies}}({{{tf}.get_collection}}({{{tf}.GraphKeys}}.UPDATE_OPS))",
    )

"""Copy the weights where the score improves."""

from trainlint.api import Program
from trainlint.api.fixes import Codemod, Combined, ReplaceExpression
from trainlint.api.flow import CONTENTS, inputs, reached_by, uses_of
from trainlint.api.networks import tensor_changed_by
from trainlint.api.objects import held_by, member_of, with_contents
from trainlint.api.roles import Is, Weights
from trainlint.api.trace import Attribute, Call, Element, Instance, Item, Value, Write
from trainlint.rules.training.best_weights_lost.live_references import SHALLOW_METHODS, LiveReference
from trainlint.rules.training.best_weights_lost.scores import is_misleading, is_trustworthy


def copy_weights(program: Program, reference: LiveReference) -> Codemod | None:
    """Wrap each view in `copy.deepcopy`, if all are taken on the branch of the improvement."""
    write, views = reference.write, reference.views
    if is_misleading(program, reference.check) or not all(
        view.context.straight_from is write.context.straight_from and _can_be_copied(program, view)
        for view in views
    ):
        return None

    models = [view.receiver for view in views if isinstance(view, Call) and view.receiver]
    is_safe = is_trustworthy(program, reference.check, models)
    copies = [
        ReplaceExpression(place=view.place, template="{copy.deepcopy}({0})")
        for view in dict.fromkeys([*views, *_optimizer_states(program, write)])
    ]
    return Combined(safe=is_safe, message="Keep a deep copy of the weights", codemods=tuple(copies))


def _optimizer_states(program: Program, write: Write) -> list[Value]:
    """The `optimizer.state_dict()` beside the weights. Left live, it would be of a later epoch than they."""
    return [
        state
        for state in with_contents([write.value])
        if isinstance(state, Call) and state.method == "state_dict" and state.statement is write.statement
        if program.is_a(state.receiver, Is.OPTIMIZER)
    ]


def _can_be_copied(program: Program, view: Value) -> bool:
    """`keep_vars=True` or a module's extra state may bring in attached tensors, which `deepcopy` refuses."""
    if not (isinstance(view, Call) and Weights.COPYABLE_VIEW in view.roles) or view.given:
        return False
    modules = (part for part in held_by(view.receiver or view) if isinstance(part, Instance))
    has_extra_state = any(member_of(module.of, "get_extra_state") for module in modules)
    return not has_extra_state and not _is_written_through(program, view)


def _is_written_through(program: Program, view: Value) -> bool:
    """Whether the program changes the model through `view`, as with `kept["bias"].zero_()`."""
    way = CONTENTS.also(_wholes)
    shared = set(reached_by(program, [view], way))
    changes = (use for use in uses_of(program, [view], way) if not isinstance(use, Write))
    return not shared.isdisjoint(map(tensor_changed_by, changes))


def _wholes(_: Program, part: Value) -> list[Value]:
    is_shallow_copy = isinstance(part, Call) and part.method in SHALLOW_METHODS
    return inputs(part) if is_shallow_copy or isinstance(part, (Item, Element, Attribute)) else []

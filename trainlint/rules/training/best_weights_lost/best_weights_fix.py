"""Copy the weights where the score improves."""

from trainlint import syntax
from trainlint.autofix.codemods import Combined, ReplaceExpression
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.experiments.improvement import Contest
from trainlint.facts.flow.dataflow import changes_with, inputs, origins, uses
from trainlint.facts.objects.aliases import is_or_holds, member_of
from trainlint.facts.objects.parts import held_by
from trainlint.frameworks.roles import Is, Weights
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Container,
    Element,
    Instance,
    Item,
    Operation,
    Tuple,
    Value,
)
from trainlint.rules.training.best_weights_lost.best_weights import SHALLOW_METHODS, LiveReference
from trainlint.rules.training.best_weights_lost.scores import (
    has_known_direction,
    is_measured_afresh,
    is_misleading,
)

_STATE_METHOD = "state_dict"
_EXTRA_STATE_METHOD = "get_extra_state"  # by which a module puts objects of any sort in its state dict


def copy_weights(program: Program, reference: LiveReference) -> Codemod | None:
    """Copy each view where it is taken, if that is on the branch of the improvement."""
    write = reference.write
    if _may_go_unscored(reference.contest) or is_misleading(program, reference.contest):
        return None
    if not all(
        view.context.straight_from is write.context.straight_from and _may_be_copied(program, view)
        for view in reference.views
    ):
        return None
    message = "Keep a deep copy of the weights"
    models = [view.receiver for view in reference.views if isinstance(view, Call) and view.receiver]
    is_safe = is_measured_afresh(program, reference.contest, models) and has_known_direction(
        program, reference.contest
    )
    copies = [
        ReplaceExpression(safe=is_safe, message=message, place=view.place, template="{copy.deepcopy}({0})")
        for view in dict.fromkeys([*reference.views, *_optimizer_states(program, write)])
    ]
    return Combined(safe=is_safe, message=message, codemods=tuple(copies))


def _optimizer_states(program: Program, write: Write) -> list[Value]:
    """Those that are kept with the weights. Left live, they would belong to a later epoch than the copy."""
    return [
        each
        for each in origins([write.value], lambda each: isinstance(each, (Container, Tuple)))
        if isinstance(each, Call) and each.method == _STATE_METHOD and each.statement is write.statement
        if each.receiver and program.is_a(each.receiver, Is.OPTIMIZER)
    ]


def _may_go_unscored(contest: Contest) -> bool:
    """Whether a setting puts a constant in the score's place. A copy would then keep the first weights."""
    scores = [each for each in inputs(contest.test) if each is not contest.best]
    picks = (
        each for each in origins(scores, lambda each: isinstance(each, Choice)) if isinstance(each, Choice)
    )
    return any(
        isinstance(way, Constant) and not is_none(way)
        for pick in picks
        if pick.test and contest.loop in pick.loops and not changes_with(pick.test, contest.loop)
        for way in (pick.then, pick.otherwise)
    )


def _may_be_copied(program: Program, view: Value) -> bool:
    """An argument or a module's extra state may bring in attached tensors, which cannot be deep-copied."""
    if not (isinstance(view, Call) and Weights.COPYABLE_VIEW in view.roles) or view.given:
        return False
    modules = (each for each in held_by(view.receiver or view) if isinstance(each, Instance))
    has_extra_state = any(member_of(each.of, _EXTRA_STATE_METHOD) for each in modules)
    return not has_extra_state and not _is_written_through(program, view)


def _is_written_through(program: Program, view: Value) -> bool:
    """Whether its tensors are changed in place, which is a way to change the model's own."""

    def shares_numbers(node: Node) -> bool:
        is_part = isinstance(node, (Item, Element, Attribute)) or is_or_holds(node)
        return is_part or (isinstance(node, Call) and node.method in SHALLOW_METHODS)

    reached = list(uses(program, view, shares_numbers))
    shared = set(filter(shares_numbers, reached))
    return any(_changed_in_place(use) in shared for use in reached)


def _changed_in_place(use: Node) -> Value | None:
    if isinstance(use, Call) and (use.method or "").endswith("_"):
        return use.receiver
    return use.operands[0] if isinstance(use, Operation) and isinstance(use.syntax, syntax.Augment) else None

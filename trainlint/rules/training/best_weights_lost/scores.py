"""Whether the score of a contest tells good weights from bad ones."""

from trainlint.facts.api_names import SUMMARIES
from trainlint.facts.backprop.losses import known_losses
from trainlint.facts.constants import number
from trainlint.facts.experiments.improvement import ORDERINGS, Contest
from trainlint.facts.flow.dataflow import inputs, is_same_each_pass, is_stand_in, origins
from trainlint.facts.libraries import last_name
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Call, Carried, Choice, Container, Item, Operation, Value
from trainlint.rules.training.best_weights_lost.measures import LOSS_NAMES, Aim, are_known_measures


def is_measured_afresh(program: Program, contest: Contest, models: list[Value]) -> bool:
    """Whether each pass works it out from these very models, and from no score of an earlier pass."""
    loop = contest.loop
    scores = _scores(contest)
    for each in _formula(program, scores):
        if isinstance(each, Carried) and each.loop is loop:
            return False
        if isinstance(each, Call) and any(
            isinstance(given, Container) and given.loose and loop not in given.loops for given in each.given
        ):
            return False
    calls = [each for each in origins(scores) if isinstance(each, Call) and loop in each.loops]
    own = {layer for model in models for layer in all_layers(program, model)}
    return any(_takes_one_of(each, models) for each in calls) and not any(
        _runs_another_model(program, each, own) for each in calls
    )


def has_known_direction(program: Program, contest: Contest) -> bool:
    """Whether it is an error that wins by falling, or a share of correct predictions that wins by rising."""
    aims = _aims(contest)
    return bool(aims) and are_known_measures(program, aims, contest.loop)


def is_misleading(program: Program, contest: Contest) -> bool:
    """Whether the first pass may win for good: the score stands still, adds up, or is read upside down."""
    loop, scores = contest.loop, _scores(contest)
    if loop.sort in ("for", "while") and all(is_same_each_pass(each, loop) for each in scores):
        return True
    parts = _formula(program, scores)
    sums = (each for each in parts if isinstance(each, Carried) and each.loop is loop and each.following)
    return _prefers_a_higher_loss(program, contest) or any(
        isinstance(step, Operation) and step.symbol == "+" and total in origins(step.operands, is_stand_in)
        for total in sums
        for step in options(total)
    )


def _scores(contest: Contest) -> list[Value]:
    return [each for each in inputs(contest.test) if not _is_record(each, contest)]


def _is_record(side: Value, contest: Contest) -> bool:
    return contest.best in origins([side], lambda each: isinstance(each, (Operation, Choice)))


def _takes_one_of(call: Call, models: list[Value]) -> bool:
    given = filter(None, [call.receiver, *inputs(call)])
    return any(may_be_same(each, model) for each in given for model in models)


def _runs_another_model(program: Program, call: Call, own: set[Value]) -> bool:
    if call.receiver is None or call.roles.isdisjoint({Training.FORWARD, Training.PREDICT}):
        return False
    return not program.is_a(call.receiver, Is.LOSS_MODULE) and not objects(call.receiver) <= own


def _formula(program: Program, scores: list[Value]) -> list[Value]:
    return list(origins(scores, lambda each: bool(_terms(program, each))))


def _terms(program: Program, value: Value) -> list[tuple[Value, bool]]:
    """The numbers that it sums up or passes on, each with whether it rises with them."""
    match value:
        case Operation(symbol="neg", operands=[operand]):
            return [(operand, False)]
        case Operation(symbol="-" | "/", operands=[left, right]):
            return [(left, True), (right, False)]
        case Operation(symbol="+" | "*"):
            flips = value.symbol == "*" and any((number(program, each) or 0) < 0 for each in value.operands)
            return [(each, not flips) for each in value.operands]
        case Call(subject=Value() as subject) if last_name(value) in SUMMARIES:
            return [(subject, True)]
        case Choice() | Carried() | Container() | Item(base=Container()):
            return [(each, True) for each in inputs(value)]
    return []


def _aims(contest: Contest) -> list[Aim]:
    test = contest.test
    if not (isinstance(test, Operation) and test.symbol in ORDERINGS):
        return []
    return [
        (side, (test.symbol.startswith(">") == (position == 0)) == contest.better)
        for position, side in enumerate(test.operands)
        if not _is_record(side, contest)
    ]


def _prefers_a_higher_loss(program: Program, contest: Contest) -> bool:
    pending = _aims(contest)
    seen = set(pending)
    while pending:
        value, higher_wins = pending.pop()
        if last_name(value) in LOSS_NAMES or (
            isinstance(value, Call) and known_losses(program).include(value)
        ):
            if higher_wins:
                return True
            continue
        terms = {(each, rises == higher_wins) for each, rises in _terms(program, value)} - seen
        seen |= terms
        pending += terms
    return False

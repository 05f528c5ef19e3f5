"""The calls that take random numbers from a key: JAX's own, and those of models that cannot be followed."""

from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.flow import options, truth
from trainlint.api.libraries import words
from trainlint.api.objects import Maker, maker_of, unknown_calls
from trainlint.api.order import is_in_constructor, scopes
from trainlint.api.roles import Host, Key, Tracing, Training
from trainlint.api.trace import Attribute, Call, Constant, Container, Element, Item, Position, Value

_KEYS_KEYWORD = "rngs"  # of Flax's models and layers
_DROPOUT = "dropout"  # the stream that those flags turn off
_TRAINING_FLAGS = words("is_training train training")
_STEP_COUNT = "step"  # of a train state
# Haiku's takes a key whether or not the network draws.
_RUNS_PURE_MODEL = "apply"


def draws(program: Program) -> Iterator[tuple[Call, Value]]:
    """Each draw with its key. A model that is given a key counts while it is differentiated."""
    for call in program.calls(Key.DRAWS):
        if key := call.argument("key"):
            yield call, key
    for call in program.calls(Key.FROM_STREAM):
        if call.receiver and Key.STARTS_STREAMS in call.receiver.roles and not is_in_constructor(call):
            yield call, call.receiver
    if program.calls(Tracing.DIFFERENTIATES):
        for call in (*unknown_calls(program), *program.calls(Training.FORWARD)):
            is_unseen = call.result is None and scopes(call, Tracing.DIFFERENTIATES)
            if is_unseen and (key := _key_given_to_model(program, call)):
                yield call, key


def split_behind(key: Value) -> Call | None:
    """The call in `_, key = jax.random.split(parent)`."""
    match key:
        case Item(base=Call() as split, key=Constant()) if Key.SPLITS in split.roles:
            return split
    return None


def _key_given_to_model(program: Program, call: Call) -> Value | None:
    keys = call.keywords.get(_KEYS_KEYWORD)
    if isinstance(keys, Container) and keys.contents:
        if set(keys.by_key) == {_DROPOUT} and _is_switched_off(program, call):
            return None
        return keys.contents[0]
    is_model = Training.FORWARD in call.roles or maker_of(call) in Maker.UNNAMED
    if not is_model or _is_switched_off(program, call) or any(map(_counts_steps, call.given)):
        return None  # with the step, the model can derive a new key itself
    if keys and Key.STARTS_STREAMS in keys.roles:
        return keys
    return next((given for given in call.given if _is_made_for_draw(given, call)), None)


def _is_made_for_draw(argument: Value, call: Call) -> bool:
    """Whether `argument` is a key that was derived for `call`. One from a bare seed may be a stand-in."""
    makers = [split_behind(option) or option for option in options(argument)]
    derived = [maker for maker in makers if not maker.roles.isdisjoint({Key.SPLITS, Key.FOLDS_IN})]
    if call.method == _RUNS_PURE_MODEL:
        return any(maker.loops for maker in derived)
    return bool(derived)


def _is_switched_off(program: Program, call: Call) -> bool:
    """Whether `call` has an argument such as `train=False`."""
    flags = (flag for name, flag in call.keywords.items() if name in _TRAINING_FLAGS)
    return any(truth(program, flag) is False for flag in flags) or bool(
        truth(program, call.keywords.get("deterministic"))
    )


def _counts_steps(value: Value) -> bool:
    if isinstance(value, Attribute):
        return value.attribute == _STEP_COUNT
    return isinstance(value, Position) or (isinstance(value, Element) and Host.COUNTS in value.source.roles)

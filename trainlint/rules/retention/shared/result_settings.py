"""Calls and layers whose arguments decide the form of their result."""

from trainlint.facts.objects.aliases import objects
from trainlint.frameworks.roles import Autograd, Returns
from trainlint.interpreter.values import Call, Value

# Pooling gives a pair if this parameter is set. Its position, for each layer and function:
_INDICES_SWITCH = "return_indices"
_INDICES_POSITIONS = {
    f"torch.nn.{name}{rank}d{suffix}": position
    for name, position, suffix in (
        ("MaxPool", 4, ""),
        ("AdaptiveMaxPool", 1, ""),
        ("FractionalMaxPool", 3, ""),
        ("functional.max_pool", 6, ""),
        ("functional.adaptive_max_pool", 2, ""),
        ("functional.fractional_max_pool", 4, ""),
        ("functional.max_pool", 0, "_with_indices"),
        ("functional.adaptive_max_pool", 0, "_with_indices"),
        ("functional.fractional_max_pool", 0, "_with_indices"),
    )
    for rank in ((2, 3) if "fractional" in name.lower() else (1, 2, 3))
}
# A call of this layer gives `None` for the weights if this parameter is off.
_ATTENTION = "torch.nn.MultiheadAttention"
_WEIGHTS_POSITION = 4
_WEIGHTS_SWITCH = "need_weights"
_WHERE = "torch.where"  # a tuple of indices if given only a condition


def may_give_other_form(call: Call) -> bool:
    """Whether a call, or the layer that it makes, may give several tensors where its kin give one."""
    if Returns.OTHER_FORM in call.roles:
        return True
    if Autograd.ALSO_INDICES in call.roles:
        return call.spread or len(call.given) != (call.receiver is None)
    if call.api == _WHERE:
        return len(call.given) <= 1
    position = _INDICES_POSITIONS.get(call.api or "")
    return position is not None and _may_set(call, _INDICES_SWITCH, position)


def may_lack_weights(run: Value) -> bool:
    """Whether it may be a run of attention whose second result is `None`."""
    if not (isinstance(run, Call) and run.receiver and _may_set(run, _WEIGHTS_SWITCH, _WEIGHTS_POSITION)):
        return False
    return any(isinstance(each, Call) and each.api == _ATTENTION for each in objects(run.receiver))


def _may_set(call: Call, name: str, position: int) -> bool:
    """Its value does not count, since a constant may be a setting that the next run changes."""
    return call.spread or name in call.keywords or len(call.arguments) > position

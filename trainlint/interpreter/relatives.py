"""Recognise optimizers, schedulers and wrappers of PyTorch libraries without a model, by name and use."""

import re

from trainlint.frameworks.roles import Python, Training
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.values import Call, Container, Element, Instance, Item, Value

# Published algorithms that keep running averages, with any prefix or suffix: `GaLoreAdamW8bit`.
_WITH_STATE = re.compile(
    r"Adam(?!ant)|Ada(Belief|Bound|delta|factor|grad|n$)|AdEMAMix|Lamb$|LAMB|Lion|MADGRAD|Muon|NovoGrad"
    r"|Prodigy|Ranger|RMS[pP]rop|Shampoo|SOAP|Sophia|Yogi"
)
_WITH_MOMENTUM = re.compile(r"SGD")
_SCHEDULE = re.compile(r"LR$|Annealing|Scheduler$")
_CHANGES_ROUTINE = re.compile(r"backward|clear|hook|release|zero")  # in an option, such as `gradient_release`
_MAX_DEPTH = 4  # as in `[{"params": list(filter(is_trained, model.parameters()))}]`


def modelled_relative(call: Call) -> str | None:
    """The name of a modelled class that does what `call`, of a library's class without a row, does."""
    name = (call.api or "").rpartition(".")[2]
    if name[:1].isupper() and _SCHEDULE.search(name) and _gets_optimizer(call):
        return "torch.optim.lr_scheduler.LRScheduler"
    if name.endswith("DataParallel") and call.subject and _is_own_model(call.subject):
        is_shared = "Distributed" in name or "Sharded" in name
        return "torch.nn.DistributedDataParallel" if is_shared else "torch.nn.DataParallel"
    weights = call.arguments[0] if call.arguments else call.keywords.get("params")
    if not (name[:1].isupper() and weights) or any(map(_CHANGES_ROUTINE.search, call.keywords)):
        return None
    has_state = _WITH_STATE.search(name)
    if not ((has_state or _WITH_MOMENTUM.search(name)) and _lists_weights(weights, _MAX_DEPTH)):
        return None
    return "torch.optim.Adam" if has_state else "torch.optim.SGD"


def _is_own_model(value: Value) -> bool:
    model = identity(value)
    return type(model) is Instance and model.of.kind is not None and model.of.kind.name == "torch.Module"


def _gets_optimizer(call: Call) -> bool:
    """Whether `call` gets a PyTorch optimizer first, and no other scheduler, which it might step."""
    first = call.arguments[0] if call.arguments else call.keywords.get("optimizer")
    if first is None or any(
        type(option) in (Call, Instance) and not (option.roles & {Python.LENGTH, Python.NUMERIC})
        for given in call.given
        if given is not first
        for option in options(given)
    ):
        return False
    kinds = (option.row.returns for option in options(first) if type(option) is Call)
    return any(kind and kind.name == "torch.Optimizer" for kind in kinds)


def _lists_weights(value: Value, depth: int) -> bool:
    for option in options(value) if depth else ():
        if type(option) is Container:
            if "params" in option.by_key or any(
                _lists_weights(part, depth - 1) for part in option.contents[:2]
            ):
                return True
        elif isinstance(option, (Element, Item)):
            if _lists_weights(option.base if isinstance(option, Item) else option.source, depth - 1):
                return True
        elif type(option) is Call:
            if Training.WEIGHTS_OF in option.roles or option.method in ("parameters", "named_parameters"):
                return True
            is_picking = (option.api or "").startswith(("builtins.", "itertools."))
            if is_picking and any(_lists_weights(given, depth - 1) for given in option.arguments):
                return True
    return False

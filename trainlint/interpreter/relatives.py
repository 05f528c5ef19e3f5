"""Recognise the PyTorch optimizers of libraries that have no model, by the library's name and their use."""

import re

from trainlint.frameworks.roles import Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Call, Container, Element, Item, Value

# Published algorithms that keep running averages, with any prefix or suffix: `GaLoreAdamW8bit`.
_WITH_STATE = re.compile(
    r"Adam(?!ant)|Ada(Belief|Bound|delta|factor|grad|n$)|AdEMAMix|Lamb$|LAMB|Lion|MADGRAD|Muon|NovoGrad"
    r"|Prodigy|Ranger|RMS[pP]rop|Shampoo|SOAP|Sophia|Yogi"
)
_WITH_MOMENTUM = re.compile(r"SGD")
_CHANGES_ROUTINE = re.compile(r"backward|clear|hook|release|zero")  # in an option, such as `gradient_release`
_MAX_DEPTH = 4  # as in `[{"params": list(filter(is_trained, model.parameters()))}]`


def modelled_relative(call: Call) -> str | None:
    """The name of a modelled class that does what `call`, of a library's class without a row, does."""
    name = (call.api or "").rpartition(".")[2]
    weights = call.arguments[0] if call.arguments else call.keywords.get("params")
    if not (name[:1].isupper() and weights) or any(map(_CHANGES_ROUTINE.search, call.keywords)):
        return None
    has_state = _WITH_STATE.search(name)
    if not ((has_state or _WITH_MOMENTUM.search(name)) and _lists_weights(weights, _MAX_DEPTH)):
        return None
    return "torch.optim.Adam" if has_state else "torch.optim.SGD"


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

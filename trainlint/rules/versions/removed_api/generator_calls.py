"""Call the successor of one of Keras's `*_generator` methods."""

from trainlint.autofix.planning import Codemod
from trainlint.facts.objects.aliases import member_of, objects
from trainlint.interpreter.values import Call, Instance
from trainlint.rules.versions.removed_api.call_successor import CallSuccessor

# Methods that only had to hand their arguments on, with their successors and their parameters in order.
_GENERATOR_METHODS = {
    "fit_generator": (
        "fit",
        (
            "generator",
            "steps_per_epoch",
            "epochs",
            "verbose",
            "callbacks",
            "validation_data",
            "validation_steps",
        ),
    ),
    "evaluate_generator": ("evaluate", ("generator", "steps")),
    "predict_generator": ("predict", ("generator", "steps")),
}
_LOADER_OPTIONS = ("max_queue_size", "workers", "use_multiprocessing")  # Keras 3 takes them on `PyDataset`
_KEPT_OPTIONS = {  # the further keywords that each successor takes in Keras 3
    "fit": ("class_weight", "initial_epoch", "shuffle", "validation_freq"),
    "evaluate": ("callbacks", "verbose"),
    "predict": ("callbacks", "verbose"),
}


def call_successor(call: Call) -> Codemod | None:
    """A subclass's own `fit` may take other arguments, or be the very method that makes this call."""
    if call.method not in _GENERATOR_METHODS or call.receiver is None:
        return None
    method, positional = _GENERATOR_METHODS[call.method]
    if not call.keywords.keys() <= {*positional, *_KEPT_OPTIONS[method], *_LOADER_OPTIONS}:
        return None
    if any(isinstance(each, Instance) and member_of(each.of, method) for each in objects(call.receiver)):
        return None
    dropped = tuple(name for name in _LOADER_OPTIONS if name in call.keywords)
    return CallSuccessor(
        place=call.place,
        method=method,
        positional=positional,
        renamed=(("generator", "x"),),
        dropped=dropped,
        safe=not dropped,
        message=f"Call `{method}`" + (f" without `{'`, `'.join(dropped)}`" if dropped else ""),
    )

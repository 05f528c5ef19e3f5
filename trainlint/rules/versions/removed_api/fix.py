"""Turn `fit_generator` into `fit`, and likewise for `evaluate` and `predict`."""

from trainlint.api.fixes import Codemod
from trainlint.api.objects import member_of, objects
from trainlint.api.trace import Call, Instance
from trainlint.rules.versions.removed_api.call_successor import CallSuccessor

_SUCCESSORS = {"fit_generator": "fit", "evaluate_generator": "evaluate", "predict_generator": "predict"}
# By successor: the old method's first parameters, in order, and the further keywords that Keras 3 takes.
_POSITIONAL = {
    "fit": "generator steps_per_epoch epochs verbose callbacks validation_data validation_steps",
    "evaluate": "generator steps",
    "predict": "generator steps",
}
_KEPT_OPTIONS = {
    "fit": ("class_weight", "initial_epoch", "shuffle", "validation_freq"),
    "evaluate": ("callbacks", "verbose"),
    "predict": ("callbacks", "verbose"),
}
_LOADER_OPTIONS = ("max_queue_size", "workers", "use_multiprocessing")  # Keras 3 takes them on `PyDataset`


def call_successor(call: Call) -> Codemod | None:
    if call.method not in _SUCCESSORS or call.receiver is None:
        return None
    method = _SUCCESSORS[call.method]
    positional = tuple(_POSITIONAL[method].split())
    if not call.keywords.keys() <= {*positional, *_KEPT_OPTIONS[method], *_LOADER_OPTIONS}:
        return None
    # A subclass's own `fit` may take other arguments, or be the very method that makes this call.
    if any(isinstance(model, Instance) and member_of(model.of, method) for model in objects(call.receiver)):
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

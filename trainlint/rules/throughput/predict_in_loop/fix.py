"""Replace `predict` by `predict_on_batch`, which sets up no input pipeline."""

from trainlint.api import Program
from trainlint.api.code import may_hold_comment, place_of, syntax
from trainlint.api.fixes import Codemod, ReplaceExpression
from trainlint.api.libraries import Kind
from trainlint.api.objects import member_of, objects
from trainlint.api.order import frames_around
from trainlint.api.trace import Attribute, Call, Class, Instance, Unknown, Value
from trainlint.api.versions import declares_tensorflow, keras_model_makers
from trainlint.rules.throughput.predict_in_loop.dense_arrays import is_dense, is_likely_dense

_DROPPABLE_KEYWORDS = ("batch_size", "verbose")  # they do not change the prediction for one sample
_GIVES_TENSOR = ">=2,<2.2"  # in these versions of TensorFlow, `predict_on_batch` gives no NumPy array


def use_predict_on_batch(program: Program, call: Call, model: Value, batch: Value) -> Codemod | None:
    """Only `predict` converts sparse matrices and data frames, and only Keras has `predict_on_batch`."""
    models = objects(model)
    if not (models and all(map(_is_keras_model, models))) or _is_in_own_predict(call):
        return None
    is_safe = is_dense(program, batch)
    if not (is_safe or is_likely_dense(program, batch)) or declares_tensorflow(program, _GIVES_TENSOR):
        return None
    match call.syntax:
        case syntax.Call(callee=syntax.Attribute(base=syntax.Call(callee=syntax.Name(name="super")))):
            return None
        case syntax.Call(arguments=[syntax.Starred()]):
            return None
        case syntax.Call(callee=syntax.Attribute(base=receiver, name="predict"), arguments=[rows]) as code:
            can_drop_keywords = all(
                name in _DROPPABLE_KEYWORDS
                and isinstance(value, (syntax.Constant, syntax.Name, syntax.Attribute))
                for name, value in code.keywords
            )
            if can_drop_keywords and not may_hold_comment(program, call.place):
                return ReplaceExpression(
                    place=call.place,
                    template="{1}.predict_on_batch({2})",
                    parts=(place_of(receiver, call), place_of(rows, call)),
                    safe=is_safe,
                    message="Use `predict_on_batch`",
                )
    return None


def _is_keras_model(model: Value) -> bool:
    """Go by how `model` is made or annotated, not by its methods, which other libraries copy."""
    match model:
        case (
            Unknown(annotated=Kind(name="keras.Model"))
            | Attribute(base=Instance(of=Class(kind=Kind(name="keras.Callback"))))
        ):
            return True
        # Only `predict` casts the input to `float32` before it runs a subclass's `predict_step`.
        case Instance() if member_of(model.of, "predict_on_batch") or member_of(model.of, "predict_step"):
            return False
    return bool(keras_model_makers(model))


def _is_in_own_predict(call: Call) -> bool:
    """Unknown code may give a subclass's own `predict` anything that the one of Keras takes."""
    overrides = (frame for frame in frames_around(call) if frame.function.definition.name == "predict")
    owners = (owner for frame in overrides for first in frame.call.arguments[:1] for owner in objects(first))
    return any(isinstance(owner, Instance) and keras_model_makers(owner) for owner in owners)

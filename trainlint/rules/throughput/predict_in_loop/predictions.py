"""Predict one batch without an input pipeline."""

from trainlint import syntax
from trainlint.autofix.codemods import ReplaceExpression
from trainlint.autofix.planning import Codemod
from trainlint.facts.objects.aliases import member_of, objects
from trainlint.facts.program import Program
from trainlint.facts.source_code import may_hold_comment, place_of
from trainlint.facts.versions.eras import declares_tensorflow
from trainlint.facts.versions.references import makers
from trainlint.frameworks.roles import Parameter
from trainlint.frameworks.rows import Kind
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.values import Attribute, Call, Instance, Unknown, Value
from trainlint.rules.throughput.predict_in_loop.dense_arrays import is_dense, is_likely_dense

_IDLE_FOR_ONE_SAMPLE = ("batch_size", "verbose")  # keywords of `predict`
_PREDICT_METHOD = "predict"
_LIGHT_PREDICT_METHOD = "predict_on_batch"  # it sets up no input pipeline
_PREDICT_HOOK = "predict_step"  # only `predict` casts its input to `float32` first
_MODEL = "keras.Model"
_BATCH_PREDICTION_IS_TENSOR = ">=2,<2.2"  # `predict_on_batch` gave no NumPy array


def predict_on_batch(program: Program, call: Call) -> Codemod | None:
    """Only `predict` converts sparse matrices and data frames, and other libraries have no such method."""
    rows = call.argument(Parameter.ROWS)
    if not (rows and call.receiver and _is_keras_model(call.receiver)):
        return None
    if _is_in_own_predict(call):
        return None
    is_safe = is_dense(program, rows)
    if not (is_safe or is_likely_dense(program, rows)) or declares_tensorflow(
        program, _BATCH_PREDICTION_IS_TENSOR
    ):
        return None
    match call.syntax:
        case syntax.Call(callee=syntax.Attribute(base=syntax.Call(callee=syntax.Name(name="super")))):
            return None
        case syntax.Call(callee=syntax.Attribute(base=model, name=method), arguments=[batch]) as code if (
            method == _PREDICT_METHOD
        ):
            settings_are_idle = all(
                name in _IDLE_FOR_ONE_SAMPLE
                and isinstance(value, (syntax.Constant, syntax.Name, syntax.Attribute))
                for name, value in code.keywords
            )
            has_comment = may_hold_comment(program, call.place)
            if settings_are_idle and not has_comment and not isinstance(batch, syntax.Starred):
                return ReplaceExpression(
                    place=call.place,
                    template=f"{{1}}.{_LIGHT_PREDICT_METHOD}({{2}})",
                    parts=(place_of(model, call), place_of(batch, call)),
                    safe=is_safe,
                    message=f"Use `{_LIGHT_PREDICT_METHOD}`",
                )
    return None


def _is_in_own_predict(call: Call) -> bool:
    """Code out of sight may hand a model's own `predict` all that the one of Keras takes."""
    return any(
        isinstance(frame, Frame)
        and frame.function.definition.name == _PREDICT_METHOD
        and any(
            isinstance(each, Instance) and makers(each, _MODEL)
            for first in frame.call.arguments[:1]
            for each in objects(first)
        )
        for frame in call.chain()
    )


def _is(kind: Kind | None, name: str) -> bool:
    return kind is not None and kind.name == name


def _is_keras_model(model: Value) -> bool:
    """By its making or its annotation: other libraries copy the methods that are evidence of one."""
    found = objects(model)
    return bool(found) and all(
        (isinstance(each, Unknown) and _is(each.annotated, _MODEL))
        or (
            isinstance(each, Attribute)
            and isinstance(each.base, Instance)
            and _is(each.base.of.kind, "keras.Callback")
        )
        or (makers(each, _MODEL) and not _predicts_its_own_way(each))
        for each in found
    )


def _predicts_its_own_way(model: Value) -> bool:
    return isinstance(model, Instance) and any(
        member_of(model.of, each) for each in (_LIGHT_PREDICT_METHOD, _PREDICT_HOOK)
    )

"""Predict one batch without an input pipeline."""

from trainlint.extract import syntax
from trainlint.facts.program import Program
from trainlint.facts.source_code import may_hold_comment, place_of
from trainlint.frameworks.keras.layers import IDLE_FOR_ONE_SAMPLE, LIGHT_PREDICT_METHOD, PREDICT_METHOD
from trainlint.link.values import Call
from trainlint.remedies import Remedy
from trainlint.remedies.general import ReplaceText


def predict_on_batch(program: Program, call: Call) -> Remedy | None:
    match call.syntax:
        case syntax.Call(callee=syntax.Attribute(base=model, name=method), arguments=[batch]) as code if (
            method == PREDICT_METHOD
        ):
            settings_are_idle = all(
                name in IDLE_FOR_ONE_SAMPLE
                and isinstance(value, (syntax.Constant, syntax.Name, syntax.Attribute))
                for name, value in code.keywords
            )
            has_comment = may_hold_comment(program, call.place)
            if settings_are_idle and not has_comment and not isinstance(batch, syntax.Starred):
                return ReplaceText(
                    place=call.place,
                    template=f"{{1}}.{LIGHT_PREDICT_METHOD}({{2}})",
                    parts=(place_of(model, call), place_of(batch, call)),
                    safe=True,
                    message=f"Use `{LIGHT_PREDICT_METHOD}`",
                )
    return None

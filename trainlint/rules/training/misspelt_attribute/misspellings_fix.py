"""Set the attribute that was meant."""

from trainlint import syntax
from trainlint.autofix.codemods import Combined, ReplaceExpression, ReplaceStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts.api_names import FREEZING_SWITCH, GRADIENT_FLAG
from trainlint.facts.constants import truth
from trainlint.facts.effects.freezing import is_weight, may_miss_gradients
from trainlint.facts.effects.misspellings import Misspelling, Setting
from trainlint.facts.program import Program
from trainlint.facts.source_code import place_of
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Constant, Operation, Value
from trainlint.rules.training.misspelt_attribute.thawing import may_meet_built_optimizer, needs_frozen_weights

_GIVES_BOOL = frozenset(
    {"not", "in", "not in", "is", "is not", "==", "!=", "<", "<=", ">", ">=", "isinstance"}
)


def correct_attribute(program: Program, found: Misspelling) -> Codemod | None:
    """Each of these settings is a switch, and PyTorch refuses anything but a `bool` for it."""
    write, meant, statement = found.write, found.meant, found.write.statement
    if not (isinstance(statement, syntax.Assign) and statement.targets == [write.syntax] and write.owner):
        return None
    values = options(write.value)
    if any(isinstance(each, Constant) and not _is_bool(each) for each in values):
        return None
    if may_miss_gradients(program, found):
        return None
    setting = meant.name if isinstance(meant, Setting) else meant.instead
    if truth(program, write.value) is not False:
        if GRADIENT_FLAG in setting and needs_frozen_weights(program, write):
            return None
        if FREEZING_SWITCH in setting and may_meet_built_optimizer(program, write):
            return None
    value = place_of(statement.value, write)
    switch = "{0}" if all(map(_is_bool, values)) else "bool({0})"
    if not isinstance(meant, Setting):
        if not meant.is_drop_in:
            return None
        return ReplaceStatement(
            place=write.place,
            template=meant.instead.format(owner="{1}", value=switch),
            parts=(value, found.owner),
            safe=False,
            message="Use the setting that the framework reads",
        )
    if meant.name == GRADIENT_FLAG and not is_weight(write.owner):
        return None
    message = f"Set `{meant.name}`"
    renamed = ReplaceExpression(
        place=write.place, template=f"{{1}}.{meant.name}", parts=(found.owner,), safe=False, message=message
    )
    if switch == "{0}":
        return renamed
    converted = ReplaceExpression(place=value, template=switch, safe=False, message=message)
    return Combined(codemods=(renamed, converted), safe=False, message=message)


def _is_bool(value: Value) -> bool:
    if isinstance(value, Constant):
        return isinstance(value.value, bool)
    return isinstance(value, Operation) and value.symbol in _GIVES_BOOL

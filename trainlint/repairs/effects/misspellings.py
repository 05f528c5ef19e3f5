"""Set the attribute that was meant."""

from trainlint.extract import syntax
from trainlint.facts.effects.misspellings import Misspelling
from trainlint.facts.source_code import place_of
from trainlint.frameworks.roles.effects import Setting
from trainlint.remedies import Remedy
from trainlint.remedies.general import ReplaceStatement, ReplaceText


def correct_attribute(found: Misspelling) -> Remedy | None:
    write, meant = found.write, found.meant
    if isinstance(meant, Setting):
        return ReplaceText(
            place=write.place,
            template=f"{{1}}.{meant.name}",
            parts=(found.owner,),
            safe=False,
            message=f"Set `{meant.name}`",
        )
    match write.statement:
        case syntax.Assign(targets=[target], value=value) if meant.is_drop_in and target is write.syntax:
            return ReplaceStatement(
                place=write.place,
                template=meant.instead.format(owner="{0}", value="{1}"),
                parts=(found.owner, place_of(value, write)),
                safe=False,
                message="Use the setting that the framework reads",
            )
    return None

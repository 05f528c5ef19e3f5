"""Global random generators that a script draws from and never seeds."""

from trainlint.facts.experiments.seeding import global_draws, seeded_by
from trainlint.facts.libraries import is_from_absent_module
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Chance, Draws, Seeds
from trainlint.interpreter.contexts import Entry
from trainlint.interpreter.values import Call, Unknown


def unseeded_draws(program: Program, script: Entry) -> dict[str, Call]:
    """For each generator that the script uses and nothing seeds, what seeds it, and its first use."""
    found: dict[str, Call] = {}
    seeded = {
        each for call in program.calls(*Seeds) if call.entry.caller_is_known for each in seeded_by(call)
    }
    for generator in Seeds:
        draws = (each for each in global_draws(program, Draws[generator.name]) if each.entry is script)
        if generator not in seeded and (first := next(draws, None)):
            found[generator.value] = first
    for made in program.calls(Chance.NEW_GENERATOR):
        if made.entry is script and not made.given:
            found.setdefault(program.label(made), made)
    return found


def may_seed_out_of_sight(program: Program, script: Entry) -> bool:
    """Whether it calls, only for its effect, a function of a file or a library that nothing describes."""
    return bool(program.calls(Chance.RESTORES)) or any(
        call.is_opaque and call.is_discarded and not call.loops and _is_foreign_function(call)
        for call in program.events(Call, script)
    )


def _is_foreign_function(call: Call) -> bool:
    if call.api:
        return is_from_absent_module(call)
    return call.receiver is None or isinstance(call.receiver, Unknown)

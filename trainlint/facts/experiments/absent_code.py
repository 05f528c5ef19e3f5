"""What may happen in modules that are neither in the project nor in the tables."""

import sys

from trainlint.facts.loops import updates
from trainlint.facts.program import Program, remembered
from trainlint.frameworks import lookup
from trainlint.frameworks.roles.checkpoints import GENERAL_PACKAGES
from trainlint.link.contexts import Loop
from trainlint.link.events import Reference
from trainlint.link.values import Call


def may_be_training(program: Program, loop: Loop) -> bool:
    """Whether it trains, or may do so in code that is out of sight or in the caller that it stands for."""
    if loop.sort not in ("for", "while") or updates(program, loop):
        return True
    unseen = [call for call in program.events(Call, loop) if call.is_opaque]
    return any(map(is_from_absent_module, unseen)) or (bool(unseen) and _imports_framework(program))


def is_from_absent_module(call: Call) -> bool:
    """Whether it is imported from a file or a library that is neither in the project nor in the tables."""
    package = (call.api or "builtins").partition(".")[0]
    return package not in sys.stdlib_module_names and not lookup.is_framework(package)


@remembered
def _imports_framework(program: Program) -> bool:
    packages = {each.api.qualified.partition(".")[0] for each in program.events(Reference) if each.is_import}
    return any(map(lookup.is_framework, packages - GENERAL_PACKAGES))

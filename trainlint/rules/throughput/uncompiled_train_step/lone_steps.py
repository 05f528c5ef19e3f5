"""Steps that are methods of an immutable object, such as an agent, and whose caller is unknown."""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program
from trainlint.api.libraries import imported_packages
from trainlint.api.objects import unknown_calls
from trainlint.api.order import all_scopes
from trainlint.api.roles import Gradient, State
from trainlint.api.trace import Call, Entry, Function, Tuple


def steps_without_caller(program: Program) -> Iterator[Doubt]:
    """Each uncompiled method that ends like `return self.replace(network=new), info`."""
    for entry in program.trace.entries if "jax" in imported_packages(program) else ():
        method, result = entry.function, entry.result
        if entry.caller_is_known or not (method and method.owner and isinstance(result, Tuple)):
            continue
        copy = next(iter(result.items), None)
        is_copy = isinstance(copy, Call) and copy.may_act_as(State.COPIES_FIELDS)
        if copy and is_copy and not any(all_scopes(copy)) and _may_differentiate(program, entry):
            suspicion = f"Nothing in sight compiles `{method.name}`, which may be a training step"
            yield Doubt(copy, Cause("unknown caller", entry), suspicion)


def _may_differentiate(program: Program, entry: Entry) -> bool:
    """Whether it makes a gradient function, or hands a function to unknown code."""
    handed = (given for call in unknown_calls(program, entry) for given in call.given)
    wrappers = program.calls(Gradient.SLOW_UNCOMPILED, inside=entry)
    return any(not any(all_scopes(wrapper)) for wrapper in wrappers) or any(
        isinstance(given, Function) for given in handed
    )

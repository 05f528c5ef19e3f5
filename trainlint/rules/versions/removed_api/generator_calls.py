"""Call the successor of one of Keras's `*_generator` methods."""

from trainlint.autofix.planning import Codemod
from trainlint.facts.objects.aliases import member_of, objects
from trainlint.frameworks.versions import removals
from trainlint.interpreter.values import Call, Instance
from trainlint.rules.versions.removed_api.call_successor import CallSuccessor


def call_successor(call: Call) -> Codemod | None:
    """A subclass's own `fit` may take other arguments, or be the very method that makes this call."""
    if call.method not in removals.GENERATOR_METHODS or call.receiver is None:
        return None
    method, positional = removals.GENERATOR_METHODS[call.method]
    if not call.keywords.keys() <= {*positional, *removals.KEPT_OPTIONS[method], *removals.LOADER_OPTIONS}:
        return None
    if any(isinstance(each, Instance) and member_of(each.of, method) for each in objects(call.receiver)):
        return None
    dropped = tuple(name for name in removals.LOADER_OPTIONS if name in call.keywords)
    return CallSuccessor(
        place=call.place,
        method=method,
        positional=positional,
        renamed=(("generator", "x"),),
        dropped=dropped,
        safe=not dropped,
        message=f"Call `{method}`" + (f" without `{'`, `'.join(dropped)}`" if dropped else ""),
    )

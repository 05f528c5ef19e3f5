"""Call the successor of one of Keras's `*_generator` methods."""

from trainlint.frameworks.versions import removals
from trainlint.link.values import Call
from trainlint.remedies import Remedy
from trainlint.remedies.general import CallSuccessor


def call_successor(call: Call) -> Remedy | None:
    if call.method not in removals.GENERATOR_METHODS or call.keywords.keys() & removals.KERAS_1_OPTIONS:
        return None
    method, positional = removals.GENERATOR_METHODS[call.method]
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

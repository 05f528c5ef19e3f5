"""Functional updates, which give a changed copy."""

from trainlint.frameworks.jax.core import ARRAY, TRAIN_STATE
from trainlint.frameworks.roles import Effect, Python
from trainlint.frameworks.table import UNKNOWN_OBJECT, Kind, functions

_UPDATES = (Effect.ONLY_RETURNS, Effect.NEVER_FOR_SHOW, Effect.KEEPS_FORM)
_SELECTION = Kind("selected part of a JAX array")
_SELECTION.methods("add divide multiply set", *_UPDATES, Effect.UPDATES_COPY, Python.HARMLESS, returns=ARRAY)
for _kind in (ARRAY, UNKNOWN_OBJECT):
    _kind.attributes("at", Kind("indexer of a JAX array").holding(_SELECTION))

ARRAY.methods("astype clip transpose", Effect.ONLY_RETURNS, Python.HARMLESS, returns=ARRAY)
ARRAY.methods("reshape squeeze", Python.HARMLESS, returns=ARRAY)
functions("jax.numpy", "append clip transpose", Effect.ONLY_RETURNS)
functions("jax.lax", "dynamic_update_slice stop_gradient", Effect.ONLY_RETURNS)
functions("optax equinox", "apply_updates", *_UPDATES)
TRAIN_STATE.methods("apply_gradients", *_UPDATES)
TRAIN_STATE.methods("replace", *_UPDATES, returns=TRAIN_STATE)
ARRAY.methods("clip", Effect.KEEPS_FORM)
functions("jax", "numpy.clip lax.dynamic_update_slice lax.stop_gradient", Effect.KEEPS_FORM)

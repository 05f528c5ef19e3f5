"""Calls that leave their array as it is."""

from trainlint.frameworks.roles import Effect
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

functions("numpy", "append delete transpose", Effect.ONLY_RETURNS)
functions("numpy.random", "permutation", Effect.ONLY_RETURNS)
functions("sklearn.utils", "shuffle", Effect.ONLY_RETURNS, Effect.NEVER_FOR_SHOW, Effect.GIVES_SEVERAL)
UNKNOWN_OBJECT.methods("astype", Effect.ONLY_RETURNS)
functions("numpy.random", "permutation", Effect.KEEPS_FORM)

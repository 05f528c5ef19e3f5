"""Results that have no gradient, whichever library computes them."""

from trainlint.frameworks.roles import Gradients
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

functions(
    "numpy",
    """argmax argmin argpartition argsort argwhere bincount count_nonzero digitize nonzero ones_like round
    sign unique where zeros_like""",
    Gradients.DISCRETE,
)
functions("numpy.random sklearn.metrics", "*", Gradients.DISCRETE)
functions("builtins", "int bool round range", Gradients.DISCRETE)
UNKNOWN_OBJECT.methods("argmax argmin long int bool eq", Gradients.DISCRETE)

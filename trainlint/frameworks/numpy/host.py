"""NumPy draws on the host, and copies there whatever it is given."""

from trainlint.frameworks.numpy.core import GENERATOR
from trainlint.frameworks.roles import Host
from trainlint.frameworks.table import functions

_DRAWS = """beta binomial choice exponential gamma integers laplace normal permutation poisson rand
    randint randn random random_sample shuffle standard_normal uniform"""
functions("numpy", "**", Host.ARRAY_FUNCTION)
functions("numpy.random", _DRAWS, Host.DRAWS)
GENERATOR.methods(_DRAWS, Host.DRAWS)
functions("numpy.random", "default_rng RandomState Generator", Host.MAKES_GENERATOR)
functions("numpy", "array asarray isnan isfinite", Host.WAITS)
functions("numpy.random", "beta normal uniform", Host.NUMBER_WITHOUT_SIZE, signature="first second size")
functions("numpy.random", "rand randn random", Host.NUMBER_WITHOUT_SIZE)

NAMED_NUMBERS = frozenset({"math.pi", "math.e", "numpy.pi"})

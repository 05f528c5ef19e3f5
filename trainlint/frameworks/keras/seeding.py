"""Seeding Keras, and the layers that depend on it."""

from trainlint.frameworks.keras.core import WEIGHTED_LAYERS
from trainlint.frameworks.roles import Chance, Draws, Seeds
from trainlint.frameworks.table import functions

functions(
    "keras.utils",
    "set_random_seed",
    Seeds.KERAS,
    Seeds.TENSORFLOW,
    Seeds.TORCH,
    Seeds.NUMPY,
    Seeds.PYTHON,
    signature="seed",
)
# Its versions take their first weights from different generators.
functions("numpy.random random", "seed", Seeds.KERAS)
functions("keras.layers", WEIGHTED_LAYERS, Draws.KERAS, Chance.FIRST_WEIGHTS)

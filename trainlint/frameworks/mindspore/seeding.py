"""MindSpore's global seed, which also seeds NumPy."""

from trainlint.frameworks.mindspore.core import WEIGHTED_LAYERS
from trainlint.frameworks.roles import Chance, Draws, Seeds
from trainlint.frameworks.table import functions

functions("mindspore", "set_seed", Seeds.MINDSPORE, Seeds.NUMPY, signature="seed")
functions("mindspore.nn", WEIGHTED_LAYERS, Draws.MINDSPORE, Chance.FIRST_WEIGHTS)

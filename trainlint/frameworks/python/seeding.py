"""The generator of the `random` module."""

from trainlint.frameworks.roles import Chance, Draws, Python, Seeds
from trainlint.frameworks.table import functions

functions("random", "seed", Seeds.PYTHON, Python.HARMLESS, signature="seed")
functions("random", "setstate", Chance.RESTORES)
functions("random", "random randint randrange choice choices uniform gauss sample shuffle", Draws.PYTHON)

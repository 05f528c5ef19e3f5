"""Gradients from a tape."""

from trainlint.frameworks.roles import Gradients
from trainlint.frameworks.tensorflow.core import TAPE

TAPE.methods("gradient", Gradients.RETURNS)

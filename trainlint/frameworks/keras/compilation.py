"""What Keras compiles and traces."""

from trainlint.frameworks.keras.core import LAYER, MODEL
from trainlint.frameworks.roles import Compiles, Traced
from trainlint.frameworks.table import functions

MODEL.methods("compile", Compiles.MODEL)
MODEL.methods("fit fit_generator train_on_batch", Traced.FITS)
LAYER.methods("__call__", Traced.WHEN_FITTED)
functions("keras.backend", "function", Compiles.EXPRESSION, signature="inputs outputs")

EAGER_FLAG = "run_eagerly"  # of `compile`

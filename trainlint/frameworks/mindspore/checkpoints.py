"""Checkpoints and the parameters of cells."""

from trainlint.frameworks.mindspore.core import CELL
from trainlint.frameworks.roles import Python, Selection, Weights
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

for _kind in (CELL, UNKNOWN_OBJECT):
    _kind.methods("parameters_dict", Weights.VIEW, Python.HARMLESS)
CELL.methods("trainable_params get_parameters", Weights.VIEW)
functions("mindspore", "save_checkpoint", Weights.SAVES, Python.HARMLESS, signature="save_obj path")
functions("mindspore.ops", "assign", Selection.CHANGES_RATE)

functions("mindspore", "load_param_into_net", Weights.RESTORES)
CELL.methods("cells_and_names get_parameters trainable_params", Weights.VISITS_PARTS, Python.HARMLESS)
UNKNOWN_OBJECT.methods("set_data", Weights.SETS_DATA)
functions("mindspore.initializer", "initializer", Weights.FIRST_VALUES)
UNKNOWN_OBJECT.methods("request_stop", Selection.STOPS)  # TensorFlow's session hooks have it too

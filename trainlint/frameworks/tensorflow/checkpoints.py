"""Savers and initializers."""

from trainlint.frameworks.roles import Weights
from trainlint.frameworks.table import Kind, functions
from trainlint.frameworks.tensorflow.core import SAVER

functions("tensorflow.train", "import_meta_graph", returns=SAVER)
SAVER.methods("save", Weights.SAVES, signature="sess path")
SAVER.methods("restore", Weights.RESTORES_SESSION, signature="sess")

functions("tensorflow", "global_variables_initializer initialize_all_variables", Weights.INITIALIZES_ALL)
functions("tensorflow.initializers", "global_variables", Weights.INITIALIZES_ALL)
functions("tensorflow", "variables_initializer initialize_variables", Weights.INITIALIZES_GIVEN)
functions("tensorflow", "global_variables all_variables", Weights.ALL_VARIABLES)
functions("tensorflow", "group", Weights.GROUPS)

RESTORER = Kind("function that restores variables")
functions(
    "tensorflow.contrib.slim tensorflow.contrib.framework", "assign_from_checkpoint_fn", returns=RESTORER
)
RESTORER.methods("__call__", Weights.RESTORES_SESSION, signature="sess")

RESTORE_METHOD = "restore"  # of a saver

"""State dicts, saving, loading and initializers."""

from trainlint.frameworks.pytorch.core import MODULE, TENSOR
from trainlint.frameworks.roles import Python, Selection, Weights
from trainlint.frameworks.table import EVERY_OBJECT, UNKNOWN_OBJECT, functions

for _kind in (MODULE, UNKNOWN_OBJECT):
    _kind.methods("state_dict", Weights.VIEW, Weights.COPYABLE_VIEW, Python.HARMLESS)
    _kind.methods("load_state_dict", Weights.RESTORES, signature="state_dict strict")
MODULE.methods("parameters named_parameters", Weights.VIEW)
EVERY_OBJECT.methods("detach", Weights.SHARES)
functions("copy", "copy", Weights.SHARES)
functions("torch", "save", Weights.SAVES, signature="obj path")

MODULE.methods("apply", Weights.VISITS_PARTS, signature="fn", calls="fn")
MODULE.methods("modules parameters", Weights.VISITS_PARTS)
functions("torch.nn.init", "*", Weights.INITIALIZES_IN_PLACE, excluding="calculate_gain")
for _kind in (TENSOR, UNKNOWN_OBJECT):
    _kind.methods("normal_ uniform_", Weights.INITIALIZES_IN_PLACE)
    _kind.methods("copy_", Weights.COPIES_IN, Python.HARMLESS)
EVERY_OBJECT.methods("reset_parameters", Weights.INITIALIZES_IN_PLACE)

EVERY_OBJECT.methods("is_better", Selection.IS_BETTER)

STATE_METHOD = "state_dict"
EXTRA_STATE_METHOD = "get_extra_state"  # by which a module puts objects of any sort in its state dict

# The last words of functions and methods that only report to an experiment tracker or a progress bar.
REPORTING = (".add_scalar", ".add_text", ".close", ".finish", ".flush", ".log", ".log_metric", "tqdm.write")

# Schedulers that can be stepped any number of times, and run no function of the program.
_ENDLESS = """ConstantLR CosineAnnealingLR CosineAnnealingWarmRestarts CyclicLR ExponentialLR LinearLR
    MultiStepLR PolynomialLR ReduceLROnPlateau StepLR"""
ENDLESS_SCHEDULES = frozenset(_ENDLESS.split())

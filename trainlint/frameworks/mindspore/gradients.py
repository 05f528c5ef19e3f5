"""Ways out of a gradient's path, and the two modes of a cell."""

from trainlint.frameworks.mindspore.core import CELL
from trainlint.frameworks.roles import Gradients, Mode
from trainlint.frameworks.table import EVERY_OBJECT, functions

EVERY_OBJECT.methods("asnumpy", Gradients.LEAVES_TENSORS)
functions("mindspore.Tensor", "from_numpy", Gradients.NEW_TENSOR)

CELL.methods("set_train", Mode.SETS, signature="mode")
functions("mindspore.nn", "BatchNorm1d BatchNorm2d BatchNorm3d Dropout Dropout1d Dropout2d", Mode.MATTERS)

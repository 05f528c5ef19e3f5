"""What MindSpore compiles, its gradient functions, and copies to the host."""

from trainlint.frameworks.roles import Autograd, Compiles, Gradient, Host, Traced
from trainlint.frameworks.table import EVERY_OBJECT, functions

functions("mindspore", "jit ms_function", Compiles.EACH_WRAPPER, Traced.FREEZES_PYTHON, Traced.ON_NUMBERS)
functions("mindspore", "set_context", Compiles.SETS_MODE)
functions("mindspore", "GRAPH_MODE", Compiles.GRAPH_MODE)
functions("mindspore", "PYNATIVE_MODE", Compiles.EAGER_MODE)
functions(
    "mindspore mindspore.ops",
    "grad value_and_grad",
    Compiles.IN_GRAPH_MODE,
    Gradient.SUMS_OUTPUTS,
    Gradient.SLOW_UNCOMPILED,
    signature="fn grad_position weights has_aux",
    note="mindspore.jit",
)
functions("mindspore.ops mindspore.ops.functional", "stop_gradient", Autograd.DETACHES)
EVERY_OBJECT.methods("asnumpy", Host.WAITS)
functions("mindspore", "Tensor tensor", Host.UPLOADS)

OUTPUT_WEIGHTS_FLAG = "sens_param"  # the caller weighs each output, so there may be several
HAS_JIT = ("mindspore", ">=2")  # before that it was `ms_function`

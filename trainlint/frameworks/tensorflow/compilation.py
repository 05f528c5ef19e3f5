"""What TensorFlow traces."""

from trainlint.frameworks.roles import Compiles, Host, Traced
from trainlint.frameworks.table import functions
from trainlint.frameworks.tensorflow.core import DATASET, TENSOR

functions("tensorflow", "function", Compiles.EACH_WRAPPER, Traced.FREEZES_PYTHON, Traced.ON_NUMBERS)
DATASET.methods("map flat_map interleave filter", Traced.FREEZES_PYTHON, Traced.ITERATES)
functions(
    "tensorflow.config", "run_functions_eagerly experimental_run_functions_eagerly", Compiles.SWITCHED_OFF
)
functions("tensorflow.data.experimental", "enable_debug_mode", Compiles.SWITCHED_OFF)
TENSOR.methods("numpy", Host.WAITS)

# With one of these, `tf.function` turns Python numbers into tensors.
SIGNATURE_KEYWORDS = frozenset({"input_signature", "experimental_follow_type_hints"})

"""The calls that look for devices, start the eager context or configure it."""

import re

from trainlint.frameworks.roles import Runtime
from trainlint.frameworks.table import functions

_CONFIG = "tensorflow.config tensorflow.config.experimental"

functions(_CONFIG, "list_physical_devices get_visible_devices", Runtime.READS_CUDA_SETTINGS)
functions("tensorflow", "Session InteractiveSession", Runtime.READS_CUDA_SETTINGS)
functions("tensorflow.test", "gpu_device_name is_gpu_available", Runtime.READS_CUDA_SETTINGS)
functions("tensorflow.device_lib", "list_local_devices", Runtime.READS_CUDA_SETTINGS)

functions(_CONFIG, "list_logical_devices", Runtime.STARTS_EAGER_CONTEXT)
functions("tensorflow", "Variable constant convert_to_tensor ones range zeros", Runtime.STARTS_EAGER_CONTEXT)
functions("tensorflow.random", "normal uniform", Runtime.STARTS_EAGER_CONTEXT)
functions("tensorflow.data.Dataset", "from_tensor_slices range", Runtime.STARTS_EAGER_CONTEXT)
functions("tensorflow.distribute", "MirroredStrategy", Runtime.STARTS_EAGER_CONTEXT)

functions(
    _CONFIG,
    "set_logical_device_configuration set_memory_growth set_virtual_device_configuration set_visible_devices",
    Runtime.CONFIGURES_CONTEXT,
    Runtime.LIMITS_MEMORY,
)

SOFT_PLACEMENT = "allow_soft_placement"  # a keyword and a field of a session's config
# What `tf.device` can parse, and the one device that every machine has.
DEVICE_NAME = re.compile(r"(/?((job|replica|task):\w+|(device:\w+|[cg]pu)(:(\d+|\*))?))*", re.IGNORECASE)
FIRST_CPU = re.compile(r"/?(device:)?cpu(:0)?", re.IGNORECASE)
PLACEMENT_ERRORS = frozenset({"InvalidArgumentError", "OpError", "Exception", "BaseException"})

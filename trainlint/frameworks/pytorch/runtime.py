"""The calls that start CUDA. Importing PyTorch and `cuda.device_count` do not."""

from trainlint.frameworks.roles import Runtime
from trainlint.frameworks.table import EVERY_OBJECT, functions

functions(
    "torch.cuda",
    """current_device get_device_capability get_device_name get_device_properties init is_available
    mem_get_info set_device synchronize""",
    Runtime.READS_CUDA_SETTINGS,
)
EVERY_OBJECT.methods("cuda", Runtime.READS_CUDA_SETTINGS)
EVERY_OBJECT.methods("to", Runtime.MOVES_TO_DEVICE)

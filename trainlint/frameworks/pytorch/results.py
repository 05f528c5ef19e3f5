"""Calls that give one number, and calls that give several tensors."""

from trainlint.frameworks.pytorch.core import LOSS_MODULE, TENSOR
from trainlint.frameworks.roles import Returns
from trainlint.frameworks.table import EVERY_OBJECT, UNKNOWN_OBJECT, functions

functions("torch", "mean sum norm", Returns.ONE_NUMBER, signature="input")
TENSOR.methods("mean sum norm", Returns.ONE_NUMBER)
UNKNOWN_OBJECT.methods("mean sum", Returns.ONE_NUMBER)
functions(
    "torch.nn.functional",
    """binary_cross_entropy binary_cross_entropy_with_logits cross_entropy huber_loss l1_loss mse_loss
    nll_loss smooth_l1_loss""",
    Returns.ONE_NUMBER,
    signature="input target",
)
LOSS_MODULE.methods("__call__", Returns.ONE_NUMBER, signature="input target")

functions("torch", "chunk split unbind", Returns.SEVERAL)
TENSOR.methods("chunk split unbind", Returns.SEVERAL)
functions("torch.linalg", "eig eigh lstsq qr slogdet svd", Returns.SEVERAL)
functions("torch.nn", "GRU LSTM LSTMCell MultiheadAttention RNN", Returns.SEVERAL)
functions("torch.nn", "LSTM", Returns.PAIRED_STATE)

functions("torch", "sort topk", Returns.OTHER_FORM)
EVERY_OBJECT.methods("sort topk", Returns.OTHER_FORM)
functions(
    "torch.linalg",
    "cholesky_ex inv_ex ldl_factor ldl_factor_ex lu lu_factor lu_factor_ex solve_ex",
    Returns.OTHER_FORM,
)
functions("torch.nn.functional", "multi_head_attention_forward", Returns.OTHER_FORM)
functions("torch.utils.checkpoint", "checkpoint", Returns.OTHER_FORM)

functions("torch", "cat concat hstack stack vstack", Returns.JOINED)

functions("torch.nn", "Sequential", Returns.AS_LAST_PART)
functions(
    "torch.nn",
    "*",
    Returns.ONE_TENSOR,
    excluding="AdaptiveLogSoftmaxWithLoss Identity Module ModuleDict ModuleList Sequential",
)
functions(
    "torchvision.models", "*", Returns.ONE_TENSOR, excluding="GoogLeNet Inception3 googlenet inception_v3"
)

# Pooling gives a pair if this parameter is set. Its position, for each layer and function:
INDICES_SWITCH = "return_indices"
INDICES_POSITIONS = {
    f"torch.nn.{name}{rank}d{suffix}": position
    for name, position, suffix in (
        ("MaxPool", 4, ""),
        ("AdaptiveMaxPool", 1, ""),
        ("FractionalMaxPool", 3, ""),
        ("functional.max_pool", 6, ""),
        ("functional.adaptive_max_pool", 2, ""),
        ("functional.fractional_max_pool", 4, ""),
        ("functional.max_pool", 0, "_with_indices"),
        ("functional.adaptive_max_pool", 0, "_with_indices"),
        ("functional.fractional_max_pool", 0, "_with_indices"),
    )
    for rank in ((2, 3) if "fractional" in name.lower() else (1, 2, 3))
}
# A call of this layer gives `None` for the weights if this parameter is off.
ATTENTION, WEIGHTS_SWITCH, WEIGHTS_POSITION = "torch.nn.MultiheadAttention", "need_weights", 4
WHERE = "torch.where"  # a tuple of indices if given only a condition
ADD_LAYERS = frozenset({"add_module", "append", "extend", "insert"})

TAKE_NUMBERS_FIRST = frozenset(f"torch.{name}" for name in ("add", "as_tensor", "div", "mul", "pow", "sub"))
PACKING_PREFIX = "torch.nn.utils.rnn.pack"

"""Calls that give one number, and calls that give several tensors."""

from trainlint.frameworks.pytorch.core import LOSS_MODULE, TENSOR
from trainlint.frameworks.roles.results import Returns
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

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

TAKE_NUMBERS_FIRST = frozenset(f"torch.{name}" for name in ("add", "as_tensor", "div", "mul", "pow", "sub"))
PACKING_PREFIX = "torch.nn.utils.rnn.pack"

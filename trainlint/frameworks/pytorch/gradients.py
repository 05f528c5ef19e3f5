"""Stored gradients, schedulers, recurrent state and the two modes of a module."""

from trainlint.frameworks.pytorch.core import ACCELERATE, ACCELERATOR, DISTRIBUTION, MODULE, SCALER, TENSOR
from trainlint.frameworks.pytorch.lightning import LIGHTNING_MODULE
from trainlint.frameworks.roles import Autograd, Gradients, Mode, Python, Recurrent, Schedule, Training
from trainlint.frameworks.table import EVERY_OBJECT, UNKNOWN_OBJECT, Kind, functions

GRADIENT_ATTRIBUTES = frozenset({"grad", "_grad", "grad_sample"})
GRAPH_ATTRIBUTES = GRADIENT_ATTRIBUTES | {"grad_fn"}  # a detached tensor has `None` there
TRACKING_SWITCH = "requires_grad"
DETACHED_ATTRIBUTES = frozenset({"data", "grad", "indices"})
RATE_KEYWORD = "lr"
MODE_ATTRIBUTE = "training"
AUTOMATIC_ATTRIBUTE = "automatic_optimization"  # set to false, it leaves all steps to a Lightning module

EVERY_OBJECT.methods("zero_grad", Gradients.CLEARS, Python.HARMLESS)
EVERY_OBJECT.methods("detach_", Gradients.DETACHES_IN_PLACE)
TENSOR.methods("clamp_ clip_ div_ mul_", Gradients.RESCALES)
functions("torch.autograd", "grad", Gradients.RETURNS)
ACCELERATE.methods("backward", Gradients.DIVIDES)
ACCELERATE.methods("accumulate", Gradients.SKIPS_STEPS)
ACCELERATOR.methods("clip_grad_norm_ clip_grad_value_ clip_gradients", Gradients.CLIPS, Python.HARMLESS)
functions("torch.nn.utils", "clip_grad_norm clip_grad_norm_", Gradients.CLIPS)
functions("torch.nn.utils", "clip_grad_value_", Gradients.CLIPS, Gradients.CLIPS_VALUES)
functions("torch torch.linalg", "chunk split unbind eig eigh lstsq qr slogdet svd", Gradients.SEVERAL_TENSORS)
TENSOR.methods("chunk split unbind", Gradients.SEVERAL_TENSORS)
TENSOR.methods("register_hook retain_grad", Gradients.WATCHES)
SCALER.methods("scale", Gradients.AMPLIFIES)
functions(
    "apex.amp", "scale_loss", Gradients.AMPLIFIES, Autograd.KEEPS_GRAPH, Python.HARMLESS, returns=TENSOR
)
LIGHTNING_MODULE.methods("optimizers", Gradients.GIVES_OPTIMIZERS)

functions("torch", "tensor from_numpy Tensor FloatTensor DoubleTensor", Gradients.NEW_TENSOR)
functions("torch.cuda", "FloatTensor", Gradients.NEW_TENSOR, returns=TENSOR)
functions("torch.autograd", "Variable", Gradients.NEW_TENSOR)
TENSOR.methods("new_tensor", Gradients.NEW_TENSOR, returns=TENSOR)
EVERY_OBJECT.methods("item tolist numpy", Gradients.LEAVES_TENSORS)
functions("builtins", "float", Gradients.LEAVES_TENSORS)
_DISCRETE = "argmax argmin argsort eq ge gt le lt multinomial ne nonzero round sign"
functions("torch", f"{_DISCRETE} ones_like zeros_like rand_like randn_like LongTensor", Gradients.DISCRETE)
TENSOR.methods(f"{_DISCRETE} long int bool", Gradients.DISCRETE)
DISTRIBUTION.methods("sample", Gradients.DISCRETE)

functions(
    "torch.nn",
    "BCELoss BCEWithLogitsLoss CrossEntropyLoss HuberLoss L1Loss MSELoss NLLLoss SmoothL1Loss",
    Gradients.AVERAGES,
)
functions(
    "torch.nn.functional",
    """binary_cross_entropy binary_cross_entropy_with_logits cross_entropy huber_loss l1_loss mse_loss
    nll_loss smooth_l1_loss""",
    Gradients.AVERAGES,
)
functions("torch", "mean", Gradients.AVERAGES)
for _kind in (TENSOR, UNKNOWN_OBJECT):
    _kind.methods("mean", Gradients.AVERAGES)

SCHEDULER = Kind("PyTorch scheduler")
functions(
    "torch.optim.lr_scheduler",
    """ConstantLR CosineAnnealingLR CosineAnnealingWarmRestarts CyclicLR ExponentialLR LambdaLR LinearLR
    MultiStepLR MultiplicativeLR OneCycleLR PolynomialLR ReduceLROnPlateau StepLR""",
    Schedule.MAKES,
    returns=SCHEDULER,
    signature="optimizer",
)
_TRANSFORMERS = "transformers transformers.optimization"
functions(
    _TRANSFORMERS,
    """get_constant_schedule_with_warmup get_cosine_schedule_with_warmup get_linear_schedule_with_warmup
    get_cosine_with_hard_restarts_schedule_with_warmup get_polynomial_decay_schedule_with_warmup""",
    Schedule.MAKES,
    returns=SCHEDULER,
    signature="optimizer",
)
functions(_TRANSFORMERS, "get_scheduler", Schedule.MAKES, returns=SCHEDULER, signature="name optimizer")
SCHEDULER.methods("step", Schedule.ADVANCES, Python.HARMLESS)
SCHEDULER.methods("get_last_lr get_lr state_dict load_state_dict", Python.HARMLESS)

functions("torch.nn", "GRU LSTM RNN", Recurrent.GIVES_OUTPUT_AND_STATE)
functions("torch.nn", "GRUCell LSTMCell RNNCell", Recurrent.GIVES_STATE)
functions(
    "torch.nn", "Conv1d Conv2d Conv3d Dropout LayerNorm Linear ReLU Sigmoid Tanh", Recurrent.GIVES_ONE_TENSOR
)
functions("torch.nn", "LSTM LSTMCell", Recurrent.PAIR)

MODULE.evidence("eval __call__", "train __call__")
MODULE.methods("generate", Training.PREDICT, Python.HARMLESS)
MODULE.methods("eval", Mode.EVALUATION)
MODULE.methods("train", Mode.SETS, signature="mode")
functions(
    "torch.nn",
    """BatchNorm1d BatchNorm2d BatchNorm3d LazyBatchNorm1d LazyBatchNorm2d SyncBatchNorm RReLU Transformer
    TransformerDecoderLayer TransformerEncoderLayer""",
    Mode.MATTERS,
)
functions("torch.nn", "AlphaDropout Dropout Dropout1d Dropout2d Dropout3d", Mode.MATTERS, signature="p")
functions("torchvision.models", "**", Mode.MATTERS)

OLD_REDUCTION_KEYWORD = "reduce"
NO_REDUCTION = "none"
AVERAGING_REDUCTIONS = ("mean", True)  # `True` is for the old keywords
OLD_NO_GRAD_KEYWORD = "volatile"  # of `Variable`, before 0.4
RETAINING_KEYWORD = "retain_graph"  # of `backward`
STORAGE_ATTRIBUTE = "data"  # setting it changes a tensor in place
GROUP_WEIGHTS_KEY = "params"  # in a parameter group
CLEARING_METHOD = "zero_grad"
STEP_METHOD = "step"  # of optimizers and schedulers

ENDING_SCHEDULE = "torch.optim.lr_scheduler.OneCycleLR"  # raises if it is stepped past its last step

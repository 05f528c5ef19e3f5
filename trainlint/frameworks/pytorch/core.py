"""Tensors, modules, optimizers and loaders."""

from trainlint.frameworks.python.core import METADATA
from trainlint.frameworks.roles import Autograd, Data, Holder, Is, Python, Rate, Tracing, Training
from trainlint.frameworks.table import (
    EVERY_OBJECT,
    UNKNOWN_OBJECT,
    WRAPPED_ATTRIBUTES,
    Kind,
    alias,
    functions,
    packages,
    training_words,
)

packages("torch torchvision accelerate transformers")
training_words("backward manual_backward zero_grad DataLoader DistributedSampler")
alias("torch.utils.data.DataLoader", "torch.utils.data.dataloader.DataLoader")
alias("torch.optim.Optimizer", "torch.optim.optimizer.Optimizer")
alias("torch.nn", "torch.nn.modules torch.nn.module torch.nn.parameter torch.nn.parallel")
alias("torch.nn", "torch.nn.distributed torch.nn.loss torch.nn.container")
alias("torch.amp", "torch.cuda.amp")
alias("torch.optim", "torch.optim.adam torch.optim.adamw torch.optim.sgd torch.optim.rmsprop")

# Tensors

TENSOR = Kind("torch.Tensor", Is.TENSOR, Is.AUTOGRAD_TENSOR).array()
TENSOR.evidence("backward", "detach", "unsqueeze", "cpu numpy")
functions("torch torch.nn.functional torch.linalg torch.fft", "*", Python.HARMLESS)

_DIFFERENTIABLE = """abs add addmm amax amin bmm chunk clamp clamp_max clamp_min clip clone cos cumsum
    diag div dot exp flatten flip gather index_select log log10 log1p log2 log_softmax logsumexp
    masked_fill masked_select matmul max mean median min mm mul narrow neg norm permute pow prod relu
    reshape rsqrt sigmoid sin softmax split sqrt square squeeze std sub sum t tanh transpose unbind
    unsqueeze var where"""
functions(
    "torch",
    _DIFFERENTIABLE + " cat concat einsum hstack maximum minimum stack vstack",
    Autograd.KEEPS_GRAPH,
    returns=TENSOR,
)
functions("torch.nn.functional torch.linalg", "*", Autograd.KEEPS_GRAPH, excluding="one_hot", returns=TENSOR)
functions("builtins", "sum abs", Autograd.KEEPS_GRAPH)
_TENSOR_ONLY = "contiguous expand expand_as repeat type_as view view_as"
TENSOR.methods("*", Python.HARMLESS)
TENSOR.methods(f"{_DIFFERENTIABLE} {_TENSOR_ONLY}", Autograd.KEEPS_GRAPH, returns=TENSOR)
UNKNOWN_OBJECT.methods(
    f"mean sum squeeze unsqueeze reshape flatten clone {_TENSOR_ONLY}", Autograd.KEEPS_GRAPH, Python.HARMLESS
)
UNKNOWN_OBJECT.methods("softmax log_softmax sigmoid permute", Autograd.KEEPS_GRAPH, Python.HARMLESS)
functions("horovod.torch", "allreduce allgather", Autograd.KEEPS_GRAPH, Python.HARMLESS, returns=TENSOR)
TENSOR.attributes("T data grad", TENSOR)
TENSOR.methods("add_", Python.ADDS_IN_PLACE)
functions("torch", "max min median sort topk", Autograd.ALSO_INDICES)
EVERY_OBJECT.methods("max min median sort topk", Autograd.ALSO_INDICES)
functions("torch", "is_tensor", Python.TESTS_TYPE)
functions("builtins", "type", Python.TESTS_TYPE)

_MOVES = "to cuda cpu float double half bfloat16"
for _kind in (TENSOR, UNKNOWN_OBJECT):
    _kind.methods(_MOVES, Python.SAME_OBJECT, Python.HARMLESS, Autograd.KEEPS_GRAPH)
    _kind.methods("item tolist numpy", Autograd.DETACHES, Python.HARMLESS)
    _kind.methods("detach detach_ argmax argmin long int bool eq", Autograd.DETACHES, Python.HARMLESS)
    _kind.methods("size", Python.LENGTH, Python.HARMLESS, Autograd.DETACHES, returns=METADATA)
    _kind.methods("backward", Training.BACKWARD)
TENSOR.methods("detach argmax argmin long int bool eq", returns=TENSOR)
functions("builtins", "float int bool len str", Autograd.DETACHES)
functions(
    "torch",
    """arange argmax argmin empty eye from_numpy full linspace multinomial ones ones_like rand rand_like
    randint randn randn_like randperm tensor zeros zeros_like FloatTensor LongTensor Tensor""",
    Autograd.DETACHES,
    returns=TENSOR,
)
functions("torch", "as_tensor", Autograd.KEEPS_GRAPH, returns=TENSOR)
functions("torch.autograd", "Variable", Autograd.DETACHES, Data.ROW_WISE, returns=TENSOR)
functions("torch", "from_numpy tensor as_tensor FloatTensor LongTensor", Data.ROW_WISE)
functions("torch", "zeros ones rand randn empty", Data.SHAPED)
functions("torch", "rand randn randint randperm multinomial rand_like randn_like", Data.RANDOM)
functions("torch", "randperm", Data.SHUFFLED)
functions("torch", "arange", Python.COUNTS)

DISTRIBUTION = Kind("PyTorch distribution")
functions("torch.distributions", "**", Autograd.KEEPS_GRAPH, returns=DISTRIBUTION)
DISTRIBUTION.methods("log_prob entropy rsample", Autograd.KEEPS_GRAPH, Python.HARMLESS, returns=TENSOR)
DISTRIBUTION.methods("sample", Autograd.DETACHES, Python.HARMLESS, Data.RANDOM, returns=TENSOR)

# Gradient modes

functions("torch torch.autograd", "no_grad inference_mode", Autograd.NO_GRAD, wraps="result")
functions("torch torch.autograd", "set_grad_enabled", Autograd.SETS_GRAD_MODE, signature="mode")
functions("torch torch.autograd", "enable_grad", Autograd.ENABLES_GRAD, wraps="result")
functions("torch torch.amp", "autocast", Python.HARMLESS)
functions("torch.autograd", "backward grad", Training.BACKWARD)
functions("torch.Tensor", "backward", Training.BACKWARD)

# Modules

MODULE = Kind("torch.Module", Is.MODEL, Holder.IGNORES_CONTAINERS)
MODULE.evidence(
    "parameters", "named_parameters", "eval train", "eval to", "eval cuda", "eval load_state_dict"
)
LOSS_MODULE = Kind("PyTorch loss")
_LOSSES = """BCELoss BCEWithLogitsLoss CTCLoss CosineEmbeddingLoss CrossEntropyLoss HuberLoss KLDivLoss L1Loss
    MSELoss MarginRankingLoss MultiLabelSoftMarginLoss MultiMarginLoss NLLLoss PoissonNLLLoss SmoothL1Loss
    TripletMarginLoss"""
_WRAPPERS = "DataParallel DistributedDataParallel"
WEIGHTED_LAYERS = """BatchNorm1d BatchNorm2d BatchNorm3d Bilinear Conv1d Conv2d Conv3d ConvTranspose1d
    ConvTranspose2d ConvTranspose3d Embedding EmbeddingBag GRU GRUCell GroupNorm LSTM LSTMCell LayerNorm
    LazyLinear Linear MultiheadAttention PReLU RNN RNNCell Transformer TransformerDecoder
    TransformerDecoderLayer TransformerEncoder TransformerEncoderLayer"""
functions("torch.nn", "*", excluding=f"{_LOSSES} Parameter", returns=MODULE)
functions("torch.nn", WEIGHTED_LAYERS, Training.MAKES_WEIGHTS)
functions("torch.nn", "Parameter", Training.MAKES_WEIGHTS, returns=TENSOR)
functions("torch.nn", _LOSSES, Python.HARMLESS, returns=LOSS_MODULE)
functions("torch.nn.utils torch.nn.init", "*", Python.HARMLESS)
functions("torch.nn.init", "*", Training.LOADS_STATE)
functions("torchvision.models", "**", Training.MAKES_WEIGHTS, returns=MODULE)
functions("timm", "create_model", Training.MAKES_WEIGHTS, returns=MODULE)
functions("torch.nn", _WRAPPERS, Python.SAME_OBJECT, wraps="result")
functions("torch", "compile", Python.SAME_OBJECT, wraps="result")
WRAPPED_ATTRIBUTES.update(("module", "_orig_mod"))

LOSS_MODULE.methods("__call__", Autograd.KEEPS_GRAPH, Python.HARMLESS, returns=TENSOR)
LOSS_MODULE.methods(_MOVES, gives="receiver")
MODULE.methods("__call__ forward", Training.FORWARD, Autograd.KEEPS_GRAPH, Python.HARMLESS, returns=TENSOR)
MODULE.methods("__call__", forwards="forward")
MODULE.methods(_MOVES, Python.SAME_OBJECT)  # for a module whose kind only later uses show
MODULE.methods(f"{_MOVES} train eval share_memory apply requires_grad_", Python.HARMLESS, gives="receiver")
MODULE.methods(
    "__init__ zero_grad state_dict modules named_modules children register_buffer", Python.HARMLESS
)
MODULE.methods("parameters named_parameters", Training.WEIGHTS_OF, Python.HARMLESS)
MODULE.methods("load_state_dict apply reset_parameters", Training.LOADS_STATE, Python.HARMLESS)
EVERY_OBJECT.methods("requires_grad_", Training.FREEZES)
UNKNOWN_OBJECT.methods("load_state_dict reset_parameters", Training.LOADS_STATE)

# Optimizers

OPTIMIZER = Kind("torch.Optimizer", Is.OPTIMIZER, Rate.IN_GROUPS)
OPTIMIZER.evidence("zero_grad step")
_STATEFUL = "ASGD Adadelta Adafactor Adagrad Adam AdamW Adamax Muon NAdam RAdam RMSprop Rprop SparseAdam"
functions(
    "torch.optim",
    f"{_STATEFUL} SGD LBFGS Optimizer",
    Training.MAKES_OPTIMIZER,
    returns=OPTIMIZER,
    signature="params lr",
)
functions("torch.optim", _STATEFUL, Training.KEEPS_STATE)
functions("torch.optim", "SGD", Training.STATE_IF_MOMENTUM, signature="params lr momentum")
functions(
    "transformers",
    "AdamW Adafactor",
    Training.MAKES_OPTIMIZER,
    Training.KEEPS_STATE,
    returns=OPTIMIZER,
    signature="params lr",
)
OPTIMIZER.methods("step", Training.UPDATE, signature="closure", calls="closure")
OPTIMIZER.methods("zero_grad state_dict", Python.HARMLESS)
OPTIMIZER.methods("load_state_dict", Training.LOADS_STATE)

SCALER = Kind("gradient scaler")
SCALER.evidence("scale step update")
functions("torch torch.amp", "GradScaler", returns=SCALER)
SCALER.methods("scale", Autograd.KEEPS_GRAPH, Python.HARMLESS, returns=TENSOR)
SCALER.methods("step", Training.UPDATE, signature="optimizer")
SCALER.methods("update unscale_", Python.HARMLESS)

ACCELERATOR = Kind("Accelerate or Fabric")
ACCELERATE = Kind("Accelerate", parent=ACCELERATOR)
ACCELERATE.evidence("prepare backward", "accumulate backward")
functions("accelerate", "Accelerator", returns=ACCELERATE)
ACCELERATOR.methods("prepare setup setup_dataloaders setup_module setup_optimizers", gives="arguments")
ACCELERATOR.methods("unwrap_model", gives="first")
ACCELERATOR.methods("backward", Training.BACKWARD, signature="loss")
ACCELERATOR.methods("accumulate autocast print clip_grad_norm_", Python.HARMLESS)

# Data

LOADER = Kind("PyTorch loader", Is.LOADER)
functions(
    "torch.utils.data",
    "DataLoader",
    Data.MAKES_LOADER,
    returns=LOADER,
    signature="dataset batch_size shuffle sampler batch_sampler num_workers",
)
functions("torch.utils.checkpoint", "checkpoint", Autograd.KEEPS_GRAPH, returns=TENSOR)
functions("torch.func", "grad vmap", Tracing.DIFFERENTIATES, wraps="other")

LOSS_KEY = "loss"  # where a trainer finds the loss, if a step returns a dict

"""Names that tell code which needs an autograd graph from code which runs as well without one."""

from trainlint.frameworks.python.host import RECORDING_NAMES

BACKWARD_NAME = "backward"
GRADIENT_NAME = "grad"
KEEPS_OWN_GRADIENT = "retain_grad"
# These work, or have their value, only on a tensor that has a graph.
GRAPH_PROBES = frozenset({KEEPS_OWN_GRADIENT, "grad_fn", "register_hook"})
GRAPH_NAMES = GRAPH_PROBES | {BACKWARD_NAME, GRADIENT_NAME, "is_grad_enabled", "is_leaf", "manual_backward"}

_HOOK_SETTERS = """register_forward_hook register_forward_pre_hook register_module_forward_hook
    register_module_forward_pre_hook"""
FORWARD_HOOK_SETTERS = frozenset(_HOOK_SETTERS.split())
# These add such a hook, which computes the layer's weight anew in each run.
WEIGHT_HOOK_SETTERS = frozenset({"prune", "spectral_norm", "weight_norm"})
FORWARD_NAME = "forward"
DATA_METHODS = frozenset({"__getitem__", "__iter__", "__next__"})
# Methods that modules, data sets and loaders run without the program naming them.
UNNAMED_METHODS = DATA_METHODS | {FORWARD_NAME, "__call__"}
# Without gradients, a transformer that is given this mask skips the padded positions and returns zeros there.
PADDING_MASK_KEYWORD = "src_key_padding_mask"
# With this keyword and no gradients, these layers run one fused kernel. It takes every mask for a boolean
# one, and reads the weights of the layer's parts without calling them.
FUSING_KEYWORD = "batch_first"
# Those that take several inputs may get a mask by position. A fully masked row then gives NaN.
ATTENTION_LAYERS = frozenset({"MultiheadAttention", "TransformerDecoderLayer"})
FUSED_LAYERS = ATTENTION_LAYERS | {"Transformer", "TransformerEncoderLayer"}
FUSED_MASKS = frozenset({PADDING_MASK_KEYWORD, "mask", "src_mask"})
FUSED_PARTS = frozenset({"_ff_block", "_sa_block", "linear1", "linear2", "norm1", "norm2", "self_attn"})

# Decorators that run the function anew on each call.
_PLAIN_DECORATORS = """abstractmethod classmethod contextmanager inference_mode no_grad override property
    setter staticmethod"""
PLAIN_DECORATORS = frozenset(_PLAIN_DECORATORS.split())
CACHE_MAKERS = frozenset({"cache", "cached", "cached_property", "lru_cache", "memoize"})
_STORING = "__setattr__ append appendleft extend insert register_buffer setattr setdefault update"
STORING_METHODS = frozenset(_STORING.split())
CASTING_SCOPE = "autocast"
# These can turn it on without a block that shows where it ends.
CASTING_SWITCHES = frozenset({"set_autocast_cpu_enabled", "set_autocast_enabled"})

# What these give runs code that a file or a string chooses.
_CODE_LOADERS = """builtins.__import__ builtins.eval builtins.globals builtins.locals builtins.vars importlib.
    mlflow. pickle. pydoc.locate runpy. sys.modules torch.export.load torch.jit.load
    torch.load torch.package."""
CODE_LOADER_PREFIXES = tuple(_CODE_LOADERS.split())

# Libraries that compute no gradient unless they are asked for one by name.
_PACKAGES = """IPython PIL accelerate albumentations cv2 datasets efficientnet_pytorch einops evaluate h5py
    imageio librosa loguru matplotlib mlflow nibabel nltk numpy pandas pretrainedmodels progress progressbar
    rich sacrebleu scipy seaborn segmentation_models_pytorch seqeval skimage sklearn soundfile tensorboardX
    thop timm tokenizers torch torchaudio torchinfo torchmetrics torchsummary torchtext torchvision tqdm
    transformers visdom wandb yaml"""
GRADIENT_FREE_PACKAGES = frozenset(_PACKAGES.split())

# Methods of loggers, tokenizers, containers and files, for objects whose class is out of sight.
REPORTING_METHODS = RECORDING_NAMES | {
    "append",
    "batch_decode",
    "extend",
    "items",
    "keys",
    "values",
    "writerow",
}

# How the names of the functions begin that draw or save.
_OUTPUT = "PIL. cv2.im imageio. matplotlib. numpy.save seaborn. torch.save torchvision.utils.save_image"
OUTPUT_PREFIXES = tuple(_OUTPUT.split())

IN_PLACE_SUFFIX = "_"
# The attribute of a loss module that decides whether it gives one number.
REDUCTION_ATTRIBUTE = "reduction"

"""Calls and attributes, by their last name, that work whatever numbers or weights they are given."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# They fail for no values, and the shape of their result depends on none.
TAKES_ANY_NUMBERS = _names("""abs add amax amin append array asarray backward bmm cat clamp clip clone
    concatenate contiguous cos cpu cuda detach div dot dropout einsum exp flatten float gelu item l1_loss
    log log_softmax masked_fill matmul max mean min mm mse_loss mul norm numpy permute pow reduce_mean
    reduce_sum relu reshape sigmoid sin smooth_l1_loss softmax sqrt square squeeze stack std sub sum t tanh to
    tolist transpose unsqueeze var view where L1Loss MSELoss SmoothL1Loss""")
# Their result, if they have one, is valid whatever the values were.
ENDS_NUMBERS = _names("argmax argmin dim len numel ones_like print randn_like save size zeros_like")
TAKES_ANY_SCORES = _names("cross_entropy nll_loss CrossEntropyLoss NLLLoss")  # but not any labels
CLAMPS = _names("clamp clamp_min clip")
MAKES_INTEGERS = _names("arange argmax argmin argsort bool int long randint randperm BoolTensor LongTensor")
MAKES_FLOATS = _names("div exp log sigmoid sqrt tanh")  # even of integers
KEEPS_NUMBERS = _names("contiguous permutation shuffle")
LOOKUP_LAYERS = _names("Embedding EmbeddingBag")  # they take only indices within their table

ASKS_FOR_GRADIENT = _names("""grad hessian jacobian register_backward_hook register_full_backward_hook
    register_hook register_post_accumulate_grad_hook retain_grad""")
OPTIMIZER_STATE = "state"  # it has entries only for the weights that have had a gradient
BACKWARD_METHOD = "backward"  # it fails on a loss that has no gradient
GRADIENT_TARGETS = "inputs"  # the keyword of `backward` that names the tensors to differentiate for

# What these give grows once a model has more children.
WEIGHT_LISTINGS = _names("buffers named_buffers named_parameters parameters state_dict")
LAYER_VISITS = _names("apply modules named_modules")
# They refuse a layer that a step leaves out, or a way of indexing layers.
STRICT_WRAPPERS = _names("DistributedDataParallel FullyShardedDataParallel script")
LAZY_SIZE = -1  # as its input size, it makes a graph layer wait for its first input
CASTS = _names("bfloat16 double float half type")
MOVE_METHOD = "to"  # it also casts, if it is given a number type
NUMBER_TYPES = _names("bfloat16 double float float16 float32 float64 half dtype")
LAYER_FORMATS = _names("dtype sparse")  # keywords that give weights or gradients which not all code takes
SHAPE_READS = _names("shape size")
PASSES_WEIGHTS_ON = _names("""abs chain clone cpu data deepcopy detach dict enumerate filter items iter keys
    list next norm pow square values""")
TAKES_ANY_WEIGHTS = _names("""add_param_group append clip_grad_norm_ clip_grad_value_ device dim dtype
    element_size endswith extend len load_state_dict ndim nelement numel print requires_grad save shape size
    startswith sum""")
# A weight of two or more axes and a bias, which is all that an initializer may take for granted.
PLAIN_LAYERS = _names("Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d Linear")

# The result may be the tensor itself, or a view of it.
_SHARING = """T chunk contiguous cpu cuda dropout expand flatten float narrow permute reshape split squeeze
    t to transpose unbind unsqueeze view view_as"""
MAY_SHARE_NUMBERS = frozenset(_SHARING.split())

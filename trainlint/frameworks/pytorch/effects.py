"""Calls that leave their tensor as it is, and the attributes that PyTorch reads."""

from trainlint.frameworks.pytorch.core import TENSOR
from trainlint.frameworks.roles import Autograd, Effect, Python
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

_CONVERSIONS = "bfloat16 cpu cuda detach double float half long to"
_TENSORS_ONLY = "clamp clamp_max clamp_min contiguous masked_fill permute"
_PURE = """abs add clip div exp flatten flip index_add index_copy index_fill log masked_scatter mul neg pow
    relu scatter scatter_add sigmoid softmax sqrt sub tanh transpose"""
TENSOR.methods(f"{_TENSORS_ONLY} {_PURE} expand expand_as repeat type_as", Effect.ONLY_RETURNS)
UNKNOWN_OBJECT.methods(_TENSORS_ONLY, Effect.ONLY_RETURNS, Python.HARMLESS, Autograd.KEEPS_GRAPH)
for _kind in (TENSOR, UNKNOWN_OBJECT):
    _kind.methods(_CONVERSIONS, Effect.ONLY_RETURNS_FOR_TENSORS)
    _kind.methods("cuda to", Effect.NEVER_FOR_SHOW)
functions("torch", f"{_PURE} clamp nan_to_num permute", Effect.ONLY_RETURNS)
functions("torch.nn.functional", "dropout leaky_relu log_softmax normalize relu softmax", Effect.ONLY_RETURNS)
_SAME_FORM = """abs add clamp clamp_max clamp_min clip contiguous detach div dropout exp flip index_add
    index_copy index_fill leaky_relu log log_softmax masked_fill masked_scatter mul nan_to_num neg normalize
    pow relu scatter scatter_add sigmoid softmax sqrt sub tanh"""
functions("torch torch.nn.functional", _SAME_FORM, Effect.KEEPS_FORM)
TENSOR.methods(_SAME_FORM, Effect.KEEPS_FORM)
UNKNOWN_OBJECT.methods("clamp clamp_max clamp_min contiguous detach masked_fill", Effect.KEEPS_FORM)
for _kind in (TENSOR, UNKNOWN_OBJECT):
    _kind.methods("cpu cuda to", Effect.KEEPS_FORM, Effect.MOVES)
functions("torch", "is_tensor", Effect.TESTS_FOR_TENSOR)


GRADIENT_FLAG = "requires_grad"  # a keyword and an attribute
LEAF_MEMBERS = frozenset({"grad", GRADIENT_FLAG, "requires_grad_"})  # they behave differently on a copy
HOST_ONLY_METHOD = "numpy"
TYPE_NAME = "dtype"  # a keyword and an attribute
WEIGHT_ATTRIBUTES = frozenset({"weight", "bias"})
NAMED_WEIGHT_LIST = "named_parameters"
WEIGHT_LISTS = frozenset({"parameters", NAMED_WEIGHT_LIST})
PART_LISTS = WEIGHT_LISTS | {"children", "modules", "named_children", "named_modules"}
GRADIENT_ATTRIBUTE = "grad"  # `None` on a weight that is frozen or unused
HOOK_METHOD = "register_hook"  # a frozen weight refuses it
GRADIENT_FUNCTION = "torch.autograd.grad"  # so does this
OPTIONAL_WEIGHT = "bias"  # a keyword and an attribute, which is `None` in a layer without one
CHECKPOINT_READER = "torch.load"
STRICT_LOADER = "load_state_dict"
# Their result has the shape that their operands broadcast to.
BROADCASTING = frozenset({"add", "clamp", "clamp_max", "clamp_min", "clip", "div", "mul", "pow", "sub"})
MASKING = frozenset({"masked_fill", "masked_scatter"})  # so has theirs
REARRANGING = frozenset(
    {"T", "expand", "permute", "repeat", "reshape", "t", "transpose", "unsqueeze", "view"}
)

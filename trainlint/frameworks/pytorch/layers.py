"""Layers, activations and what the losses expect."""

from trainlint.frameworks.pytorch.core import MODULE, TENSOR, WEIGHTED_LAYERS
from trainlint.frameworks.roles import Layer, Loss, Output, Training
from trainlint.frameworks.table import UNKNOWN_OBJECT, Kind, functions

_MORE_WEIGHTED = "LazyBatchNorm1d LazyBatchNorm2d LazyConv1d LazyConv2d LazyConv3d RMSNorm SyncBatchNorm"
_GRAPH_LAYERS = "ChebConv GATConv GATv2Conv GCNConv GraphConv Linear RGCNConv SAGEConv TransformerConv"
functions("torch.nn", f"{WEIGHTED_LAYERS} {_MORE_WEIGHTED}", Training.MAKES_WEIGHTS, Layer.RANDOM_WEIGHTS)
functions("torch_geometric.nn", _GRAPH_LAYERS, Training.MAKES_WEIGHTS, Layer.RANDOM_WEIGHTS, returns=MODULE)
functions("torch.nn", WEIGHTED_LAYERS, Layer.TAKES_TENSORS)
functions("torch.nn", "Sequential", Layer.CHAINS)
MODULE.methods("add_module append", Layer.APPENDS)
READY_MADE = Kind("torchvision model", parent=MODULE)
READY_MADE.attributes("bn1 classifier conv1 fc features layer1 layer2 layer3 layer4", MODULE)
functions("torchvision.models", "*", Layer.ENDS_IN_HEAD, returns=READY_MADE)
MODULE.methods("children modules", returns=Kind("parts of a PyTorch module").holding(MODULE))

functions("torch.nn", "Linear LazyLinear Conv1d Conv2d Conv3d ConvTranspose2d", Output.LINEAR)
functions("torch.nn", "Softmax Softmax2d", Output.SOFTMAX)
functions("torch.nn", "Sigmoid", Output.SIGMOID)
functions("torch.nn", "Flatten Identity", Output.SAME_NUMBERS)
functions("torch torch.nn.functional torch.special", "softmax", Output.SOFTMAX)
functions("torch torch.nn.functional", "sigmoid", Output.SIGMOID)
_RESHAPES = "clone flatten permute reshape squeeze t transpose unsqueeze"
functions("torch", _RESHAPES, Output.SAME_NUMBERS)
for _kind in (TENSOR, UNKNOWN_OBJECT):
    _kind.methods("softmax", Output.SOFTMAX)
    _kind.methods("sigmoid", Output.SIGMOID)
TENSOR.methods(f"{_RESHAPES} contiguous view view_as", Output.SAME_NUMBERS)

for _role, _functions, _classes in (
    (Loss.TAKES_LOGITS, "cross_entropy", "CrossEntropyLoss"),
    (Loss.TAKES_LOGITS, "binary_cross_entropy_with_logits", "BCEWithLogitsLoss"),
    (Loss.TAKES_LOGITS, "multilabel_soft_margin_loss", "MultiLabelSoftMarginLoss"),
    (Loss.TAKES_PROBABILITIES, "binary_cross_entropy", "BCELoss"),
    (Loss.TAKES_LOG_PROBABILITIES, "nll_loss", "NLLLoss"),
):
    functions("torch.nn.functional", _functions, _role, signature="input target")
    functions("torch.nn", _classes, _role, Loss.IS_OBJECT, signature="weight")
functions("torchvision.ops", "sigmoid_focal_loss", Loss.TAKES_LOGITS)

# A module's own members hide a child of the same name, so a dict of modules refuses them as keys.
_MEMBERS = """add_module apply bfloat16 buffers children compile cpu cuda double eval float forward half
    modules parameters state_dict to train training type zero_grad"""
MODULE_MEMBERS = frozenset(_MEMBERS.split())
REFUSED_KEYS = MODULE_MEMBERS | {"clear", "items", "keys", "pop", "update", "values"}
CHILD_LISTS = ("children", "named_children", "_modules")  # a new container shows up in these

# While they train, these refuse a batch that has one value for each channel.
_BATCH_NORMS = "BatchNorm1d BatchNorm2d BatchNorm3d LazyBatchNorm1d LazyBatchNorm2d SyncBatchNorm batch_norm"
NEED_SEVERAL_ROWS = frozenset(_BATCH_NORMS.split())
READY_MADE_NETWORKS = ("timm.create_model", "torchvision.models.")  # most of them hold such layers

"""Data sets, samplers, and training on several processes."""

from trainlint.frameworks.pytorch.core import ACCELERATOR, LOSS_MODULE, TENSOR
from trainlint.frameworks.roles import Pipeline, Python, Ranks
from trainlint.frameworks.table import EVERY_OBJECT, Kind, alias, functions

alias("torch.utils.data", "torch.utils.data.distributed torch.utils.data.dataset torch.utils.data.sampler")

functions("torch.utils.data", "TensorDataset", Pipeline.SOURCE, Pipeline.PAIRS)
functions("torch.utils.data", "BatchSampler Subset", Pipeline.WRAPS)
functions("torch.utils.data", "random_split", Pipeline.WRAPS, Pipeline.SPLITS_AT_RANDOM)
functions(
    "torchvision.datasets", "CIFAR10 CIFAR100 EMNIST FashionMNIST KMNIST MNIST STL10 SVHN", Pipeline.SOURCE
)
functions(
    "torchvision.datasets",
    "CelebA Cityscapes CocoDetection DatasetFolder ImageFolder ImageNet LSUN VOCDetection VOCSegmentation",
    Pipeline.SOURCE,
    Pipeline.READS_FILES,
)
functions("torchvision.io", "read_image read_video", Pipeline.READS_FILES)
functions("torchaudio", "load", Pipeline.READS_FILES)
functions("torch", "cat stack", Pipeline.STACKS)
functions("torch", "cat", Pipeline.JOINS)
TENSOR.methods("long numpy reshape squeeze unsqueeze view", Pipeline.VIEWS_ROWS)

LOSS_MODULE.methods("__call__", Pipeline.COMPARES)
functions(
    "torch.nn.functional",
    """binary_cross_entropy binary_cross_entropy_with_logits cross_entropy l1_loss mse_loss nll_loss
    smooth_l1_loss""",
    Pipeline.COMPARES,
)

functions(
    "torch.utils.data",
    "DistributedSampler",
    Ranks.SAMPLER,
    returns=Kind("distributed sampler"),
    signature="dataset num_replicas rank shuffle seed",
)
EVERY_OBJECT.methods("set_epoch", Ranks.SETS_EPOCH)
ACCELERATOR.methods("prepare prepare_data_loader setup_dataloaders", Ranks.MANAGES_LOADER)
functions("torch.nn", "DistributedDataParallel", Ranks.SHARES_GRADIENTS)
functions(
    "torch.distributed", "get_rank get_world_size init_process_group", Ranks.IDENTIFIES, Python.HARMLESS
)
functions("torch.distributed", "init_process_group", Ranks.JOINS)
functions("torch.cuda", "current_device set_device", Ranks.IDENTIFIES, Python.HARMLESS)

SAMPLER_PARAMETERS = ("sampler", "batch_sampler")  # of a loader
COLLATING_KEYWORD = "collate_fn"
# They may pick the rows of a batch.
CHOOSING_PARAMETERS = (*SAMPLER_PARAMETERS, "generator", COLLATING_KEYWORD)

# Given no axis, these functions and methods make one number of any number of rows.
REDUCTIONS = frozenset({"item", "sum", "mean", "average", "median", "std", "norm", "max", "min"})
METRIC_MODULES = ("sklearn.metrics.", "torchmetrics.")

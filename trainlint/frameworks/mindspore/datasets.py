"""Data sets, their stages and their iterators."""

from trainlint.frameworks.mindspore.core import TENSOR
from trainlint.frameworks.roles import Data, Is, Iteration, Pipeline, Python, Ranks
from trainlint.frameworks.table import Kind, alias, functions

alias("mindspore.dataset", "mindspore.dataset.engine mindspore.dataset.datasets mindspore.dataset.core")

DATASET = Kind("MindSpore dataset", Is.DATASET)
DATASET.evidence("create_tuple_iterator", "create_dict_iterator", "get_dataset_size")
ITERATOR = Kind("MindSpore iterator").holding(Kind("columns of a batch").holding(TENSOR))
DATASET.item = ITERATOR.item

_FILE_SOURCES = """AGNewsDataset CLUEDataset CSVDataset Caltech101Dataset Caltech256Dataset CelebADataset
    Cifar100Dataset Cifar10Dataset CityscapesDataset CocoDataset DIV2KDataset EMnistDataset
    FashionMnistDataset Flowers102Dataset Food101Dataset IMDBDataset ImageFolderDataset KMnistDataset
    LJSpeechDataset ManifestDataset MindDataset MnistDataset STL10Dataset SpeechCommandsDataset
    TFRecordDataset TextFileDataset VOCDataset"""
functions(
    "mindspore.dataset",
    f"{_FILE_SOURCES} GeneratorDataset NumpySlicesDataset",
    Pipeline.SOURCE,
    Data.SHUFFLED,
    returns=DATASET,
)
functions("mindspore.dataset", f"{_FILE_SOURCES} NumpySlicesDataset", Pipeline.SHUFFLES_UNLESS_TOLD)
functions("mindspore.dataset", _FILE_SOURCES, Pipeline.READS_FILES)
functions(
    "mindspore.dataset",
    "NumpySlicesDataset",
    Pipeline.PAIRS,
    signature="data column_names num_samples num_parallel_workers shuffle sampler num_shards",
)
functions("mindspore.dataset", "Dataset zip", returns=DATASET)
functions(
    "mindspore mindspore.dataset mindspore.dataset.config", "set_seed", Pipeline.PINS_ORDER, signature="seed"
)
functions("mindspore", "set_auto_parallel_context", Ranks.SETS_MODE)
functions("mindspore.communication mindspore.communication.management", "get_rank", Ranks.IDENTIFIES)

DATASET.methods(
    """apply batch bucket_batch_by_length concat filter flat_map map padded_batch project rename repeat
    shuffle skip take zip""",
    Python.HARMLESS,
    returns=DATASET,
)
DATASET.methods("batch padded_batch", Pipeline.BATCHES, signature="batch_size drop_remainder")
DATASET.methods("map", Pipeline.MAPS, signature="operations input_columns")
DATASET.methods("shuffle", Data.SHUFFLED, Pipeline.RESHUFFLES, signature="buffer_size")
DATASET.methods("repeat", Pipeline.REPEATS, signature="count")
DATASET.methods(
    "split",
    Pipeline.SPLITS,
    Python.HARMLESS,
    returns=Kind("parts of a MindSpore dataset").holding(DATASET),
    signature="sizes randomize",
)
DATASET.methods(
    "create_tuple_iterator create_dict_iterator",
    Data.FRESH_ITERATOR,
    Iteration.LIMITED_EPOCHS,
    Python.HARMLESS,
    returns=ITERATOR,
)
DATASET.methods("create_tuple_iterator", signature="columns num_epochs")
DATASET.methods("create_dict_iterator", signature="num_epochs")
DATASET.methods("get_dataset_size", Python.LENGTH, Python.HARMLESS)
DATASET.methods("get_batch_size get_col_names num_classes output_shapes output_types", Python.HARMLESS)

SEED_SETTER = "mindspore.dataset.config.set_seed"  # what a fix calls to pin a split
DATA_PARALLEL_MODE = "data_parallel"  # in either case, as text or as a member of `ParallelMode`

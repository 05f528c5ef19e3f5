"""The sources and stages of `tf.data` pipelines, and the ops that draw random numbers inside them."""

from trainlint.frameworks.roles import Data, Iteration, Pipeline, Python
from trainlint.frameworks.table import Kind, functions
from trainlint.frameworks.tensorflow.core import DATASET

DATASET.traits.add(Pipeline.NEEDS_PREFETCH)
DATASET.evidence("map(num_parallel_calls)", "padded_batch", "shuffle(buffer_size)", "batch(drop_remainder)")

_FILE_SOURCES = "FixedLengthRecordDataset TFRecordDataset TextLineDataset"
functions("tensorflow.data", _FILE_SOURCES, Pipeline.SOURCE, Pipeline.READS_FILES)
functions(
    "tensorflow.data.Dataset",
    "from_generator from_tensor_slices from_tensors list_files range",
    Pipeline.SOURCE,
)
functions("tensorflow.data.Dataset", "from_tensor_slices zip", Pipeline.PAIRS)
functions(
    "tensorflow.data.Dataset",
    "list_files",
    Pipeline.SHUFFLES_UNLESS_TOLD,
    Pipeline.READS_FILES,
    Data.SHUFFLED,
    signature="file_pattern shuffle seed",
)
functions(
    "keras.utils keras.preprocessing",
    "audio_dataset_from_directory image_dataset_from_directory text_dataset_from_directory",
    Pipeline.SOURCE,
    Pipeline.SHUFFLES_UNLESS_TOLD,
    Pipeline.PREFETCHES,
    Data.SHUFFLED,
    returns=DATASET,
)
_CATALOGUED = Kind("data sets of TensorFlow Datasets", parent=DATASET)
functions(
    "tensorflow_datasets",
    "load",
    Pipeline.SOURCE,
    Pipeline.PREFETCHES,
    returns=_CATALOGUED.holding(_CATALOGUED),
)

DATASET.methods("map", Pipeline.MAPS, Pipeline.SERIAL_BY_DEFAULT, signature="map_func num_parallel_calls")
DATASET.methods("cache", Pipeline.CACHES, signature="filename")
DATASET.methods("shuffle", Pipeline.RESHUFFLES)
DATASET.methods("batch padded_batch", Pipeline.BATCHES, signature="batch_size")
DATASET.methods("unbatch", Pipeline.UNBATCHES)
DATASET.methods("repeat", Pipeline.REPEATS, signature="count")
DATASET.methods("prefetch", Pipeline.PREFETCHES)
DATASET.methods("take", Pipeline.TAKES, signature="count")
DATASET.methods("skip", Pipeline.SKIPS, signature="count")
DATASET.methods("as_numpy_iterator make_one_shot_iterator", Iteration.ONE_SHOT)

functions("tensorflow.io tensorflow", "read_file", Pipeline.READS_FILES)
functions("tensorflow.nn", "dropout", Pipeline.RANDOM_OP)
functions("tensorflow", "random_crop random_normal random_shuffle random_uniform", Pipeline.RANDOM_OP)
functions(
    "tensorflow.random",
    "categorical gamma normal poisson shuffle truncated_normal uniform",
    Pipeline.RANDOM_OP,
)
functions(
    "tensorflow.image",
    """random_brightness random_contrast random_crop random_flip_left_right random_flip_up_down random_hue
    random_jpeg_quality random_saturation sample_distorted_bounding_box""",
    Pipeline.RANDOM_OP,
    Python.HARMLESS,
)
functions(
    "keras.layers keras.layers.experimental.preprocessing",
    """RandomBrightness RandomContrast RandomCrop RandomFlip RandomHeight RandomRotation RandomTranslation
    RandomWidth RandomZoom""",
    Pipeline.RANDOM_LAYER,
)
functions("tensorflow", "concat stack", Pipeline.STACKS)
functions("tensorflow", "concat", Pipeline.JOINS)

# The packages whose data sets are those of `tf.data`, and others whose stages have the same names.
PIPELINE_PACKAGES = frozenset({"tensorflow", "tensorflow_datasets", "keras"})
CONVERTING_METHODS = frozenset({"prepare_tf_dataset", "to_tf_dataset"})  # of Hugging Face; they give tf.data
LOOKALIKE_PACKAGES = frozenset({"datasets", "grain", "torchdata", "webdataset"})

OP_PACKAGES = ("keras", "tensorflow", "tf_keras")
SHAPE_METHODS = frozenset({"as_list", "get_shape", "set_shape"})
STATE_SETTERS = ("assign", "scatter_add", "scatter_sub", "scatter_update")  # how their names begin

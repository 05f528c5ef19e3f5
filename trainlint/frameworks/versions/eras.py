"""Where TensorFlow and Keras changed their behaviour, and the spellings that date a program."""

TENSORFLOW_DISTRIBUTIONS = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu")
GRAPH_BY_DEFAULT = "<2"
# From 2.4, Keras's activations leave `_keras_logits` on their result, and its losses use those.
KEEPS_LOGITS = ">=2.4"
BATCH_PREDICTION_IS_TENSOR = ">=2,<2.2"  # `predict_on_batch` gave no NumPy array

BEFORE_1_0 = "<1"
EAGER_BY_DEFAULT = ">=2"
# Names that TensorFlow 1.0 renamed or dropped.
_GONE_IN_1_0 = """audio_summary batch_matmul complex_abs histogram_summary image_summary list_diff
    merge_all_summaries merge_summary mul neg nn.bidirectional_rnn nn.rnn pack scalar_summary select sub
    train.SummaryWriter unpack"""
GONE_IN_1_0 = frozenset(f"tensorflow.{name}" for name in _GONE_IN_1_0.split())
AXIS_FIRST_BEFORE_1_0 = "tensorflow.concat"

TENSORFLOW = "tensorflow"
TENSORFLOW_V1 = "tensorflow.compat.v1"
STANDALONE_KERAS = "keras"
OLD_KERAS_METHODS = frozenset({"fit_generator"})
OLD_KERAS_KEYWORDS = frozenset({"lr", "nb_epoch"})


def first_version_module(written: str) -> str:
    """Where code that spells a name like this finds the rest of the first version's API."""
    return TENSORFLOW_V1 if ".compat.v1." in written else TENSORFLOW


def keras_package(written: str) -> str | None:
    """The Keras that a name is spelt with, such as `tensorflow.keras` or `tf_keras`."""
    prefix, keras, _ = written.partition("keras.")
    return f"{prefix}keras" if keras else None

"""The calls with which one sample is made into a batch."""

import re

from trainlint.frameworks.roles import Samples
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

functions("numpy tensorflow", "expand_dims", Samples.ADDS_AXIS, signature="a axis")
functions("numpy tensorflow", "reshape", Samples.RESHAPES, signature="a shape")
UNKNOWN_OBJECT.methods("reshape", Samples.RESHAPES, signature="shape")
functions("numpy", "stack", Samples.PER_SAMPLE)
functions("keras.utils keras.preprocessing.sequence", "pad_sequences", Samples.PER_SAMPLE)
_FAMILIES = """densenet efficientnet imagenet_utils inception_v3 mobilenet mobilenet_v2 resnet resnet50 vgg16
    vgg19 xception"""
for _family in _FAMILIES.split():
    functions(f"keras.applications.{_family}", "preprocess_input", Samples.PER_SAMPLE)

NEW_AXIS = frozenset({"numpy.newaxis", "tensorflow.newaxis"})

# Prefixes of the functions that give plain arrays, whatever they are given.
DENSE_MAKERS = (
    "numpy.",
    "keras.applications.",
    "keras.datasets.",
    "keras.preprocessing.sequence.pad_sequences",
    "keras.utils.pad_sequences",
    "keras.utils.img_to_array",
    "sklearn.datasets.load_breast_cancer",
    "sklearn.datasets.load_digits",
    "sklearn.datasets.load_iris",
    "sklearn.datasets.make_",
)
FRAME_KEYWORD = "as_frame"  # makes those of scikit-learn give data frames
DENSE_METHODS = frozenset(
    {"normal", "numpy", "rand", "randn", "random", "standard_normal", "to_numpy", "toarray", "uniform"}
)
DENSE_ATTRIBUTE = "values"
# These give a sparse matrix or a data frame only for one.
KEEP_FORM = frozenset(
    {
        "builtins.enumerate",
        "builtins.zip",
        "numpy.reshape",
        "sklearn.model_selection.train_test_split",
        "tqdm.tqdm",
    }
)
FORM_KEEPING_METHODS = frozenset({"astype", "copy", "flatten", "reshape"})
DENSE_FIELDS = frozenset({"T", "data", "images"})
SCALERS = re.compile(r"sklearn\.preprocessing\.\w+Scaler")
SPARSE_PACKAGE = "scipy"
OTHER_FORMS = frozenset({"pandas", SPARSE_PACKAGE, "sklearn"})  # they make sparse matrices and frames
OBSERVING_METHODS = frozenset({"reset", "step"})  # of an environment, whose observations are plain arrays

"""Arrays: their sizes, their order and their randomness."""

from trainlint.frameworks.roles import Autograd, Data, Python
from trainlint.frameworks.table import EVERY_OBJECT, UNKNOWN_OBJECT, Kind, functions, packages

packages("numpy sklearn pandas scipy")

functions("numpy", "**", Python.HARMLESS, Autograd.DETACHES)
functions("sklearn.metrics matplotlib.pyplot", "*", Python.HARMLESS, Autograd.DETACHES)
functions("numpy", "arange", Python.COUNTS)
for _name, _meaning in {
    "ceil": "ceil",
    "floor": "floor",
    "round": "round",
    "minimum": "min",
    "maximum": "max",
    "int32": "int",
    "int64": "int",
    "int": "int",
    "min": "min",
    "max": "max",
}.items():
    functions("numpy", _name, Python.NUMERIC, note=_meaning)

functions("numpy", "array asarray ascontiguousarray copy float32", Data.ROW_WISE)
EVERY_OBJECT.methods("astype copy tolist", Data.ROW_WISE)
functions("numpy", "zeros ones empty full", Data.SHAPED, signature="shape")

GENERATOR = Kind("NumPy generator")
functions("numpy.random", "default_rng RandomState Generator", returns=GENERATOR)
_DRAWS = "rand randn randint integers random random_sample normal uniform standard_normal choice permutation"
functions("numpy.random", _DRAWS, Data.RANDOM)
GENERATOR.methods(_DRAWS, Data.RANDOM, Python.HARMLESS)
functions("numpy.random", "rand randn", Data.SHAPED)
GENERATOR.methods("rand randn", Data.SHAPED)
functions("numpy.random", "normal uniform", Data.SHAPED, signature="first second size")
GENERATOR.methods("normal uniform", Data.SHAPED, signature="first second size")
functions("numpy.random", "permutation", Data.SHUFFLED)
functions("numpy.random", "shuffle", Data.SHUFFLES_IN_PLACE)
for _kind in (GENERATOR, UNKNOWN_OBJECT):
    _kind.methods("permutation", Data.SHUFFLED, Data.RANDOM)
    _kind.methods("shuffle", Data.SHUFFLES_IN_PLACE)
functions("sklearn.utils", "shuffle", Data.SHUFFLED, Data.RANDOM, Python.HARMLESS)
functions("sklearn.model_selection", "train_test_split", Python.HARMLESS)

LABEL_INDEXERS = frozenset({"loc", "ix"})  # pandas slices these by label, and includes the stop
ROW_VIEWS = frozenset({"iloc", "values", "data"})  # attributes with the same rows
SIZE_ATTRIBUTES = frozenset({"size", "empty"})
SHORTENING_CALLS = frozenset({"numpy.diff", "numpy.unique", "dropna", "drop_duplicates"})

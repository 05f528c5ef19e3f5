"""What works the same on the stand-ins with which `jit` runs a function, and what needs real numbers."""

ARRAY_PACKAGES = frozenset({"jax", "optax", "flax", "equinox", "mindspore", "chex"})  # their calls are traced
ARGUMENT_PACKAGES = ARRAY_PACKAGES | {
    "numpy",
    "sklearn",
}  # their results may be passed to a compiled function
# Libraries that are known to need real numbers, and whose objects are no arrays to a compiler.
HOST_PACKAGES = frozenset(
    {"PIL", "cv2", "matplotlib", "mlflow", "ml_collections", "omegaconf", "pandas", "tqdm", "wandb", "yaml"}
)

_SHAPE_FROM_DATA = """argwhere array_equal bincount compress delete device_get extract flatnonzero intersect1d
    nonzero setdiff1d trim_zeros union1d unique"""
SHAPE_FROM_DATA = frozenset(_SHAPE_FROM_DATA.split())
SELECTION = "where"  # with one argument it is `nonzero`

# For each function, the positions of the arguments that set a shape. A method's receiver is the first.
_FROM_SECOND = range(1, 32)
STATIC_POSITIONS: dict[str, range] = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "identity"), range(1)),
    **dict.fromkeys(("arange", "eye"), range(3)),
    **dict.fromkeys(("reshape", "broadcast_to", "tile", "repeat", "split", "top_k", "one_hot"), _FROM_SECOND),
    **dict.fromkeys(("normal", "uniform", "randint", "pad", "permutation", "choice"), range(1, 2)),
    "linspace": range(2, 3),
}
STATIC_KEYWORDS = frozenset({"axis", "k", "length", "num", "num_classes", "num_segments", "shape", "size"})

_ARRAY_METHODS = """add all any argmax argmin argsort astype clip copy cumsum dot flatten get max mean min
    multiply prod ravel repeat reshape round set squeeze std sum swapaxes take transpose var view"""
# With those of dicts, optimizers, train states and Linen's modules.
TRACEABLE_METHODS = frozenset(
    {
        *_ARRAY_METHODS.split(),
        "items",
        "keys",
        "values",
        "apply",
        "apply_fn",
        "apply_gradients",
        "replace",
        "update",
    }
)
ARRAY_ATTRIBUTES = frozenset({"T", "at", "dtype", "ndim", "shape", "size"})
TRAIN_STATE_ATTRIBUTES = frozenset({"apply_fn", "batch_stats", "opt_state", "params", "step", "tx"})
MASK_MAKERS = frozenset(
    {"bernoulli", "bool", "bool_", "isfinite", "isin", "isnan", "logical_and", "logical_not", "logical_or"}
)

# Built-ins that only arrange what they are given, and those that need its numbers.
ARRANGING_BUILTINS = frozenset(
    {"abs", "dict", "enumerate", "isinstance", "len", "list", "reversed", "sum", "tuple", "zip"}
)
COMPUTING_BUILTINS = frozenset({"all", "any", "bool", "max", "min", "pow", "range", "round", "sorted"})

SIZE_OR_ARRAY = frozenset({"choice", "permutation"})  # they take either in the same place
CAST_METHOD = "astype"
CONVERTING_METHODS = frozenset(
    {"numpy", "to_numpy", "toarray", "as_numpy_iterator"}
)  # they give NumPy's arrays
MODULE_BASE = "flax.linen.Module"
MAKES_WEIGHTS = "init"
RUNS_MODULE = frozenset({"apply", "apply_fn"})

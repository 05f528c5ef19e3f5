"""APIs that later releases no longer have. A module's row covers everything in it."""

from dataclasses import dataclass

from trainlint.frameworks.versions.tensorflow_v1 import ONLY_IN_V1


@dataclass(frozen=True)
class Removal:
    # A distribution and its versions without the API. Of several, the first that is declared decides.
    missing_in: tuple[tuple[str, str], ...]
    instead: str
    source: str
    unless_declared: str | None = None  # a distribution that can bring the API back


REMOVALS: dict[str, Removal] = {}  # by the name that code imports
KERAS_MODEL_METHODS: dict[str, dict[str, Removal]] = {}  # by method, then by the package of the class

# Methods that only had to hand their arguments on, with their successors and their parameters in order.
GENERATOR_METHODS = {
    "fit_generator": (
        "fit",
        (
            "generator",
            "steps_per_epoch",
            "epochs",
            "verbose",
            "callbacks",
            "validation_data",
            "validation_steps",
        ),
    ),
    "evaluate_generator": ("evaluate", ("generator", "steps")),
    "predict_generator": ("predict", ("generator", "steps")),
}
LOADER_OPTIONS = ("max_queue_size", "workers", "use_multiprocessing")  # Keras 3 takes them on `PyDataset`
KEPT_OPTIONS = {  # the further keywords that each successor takes in Keras 3
    "fit": ("class_weight", "initial_epoch", "shuffle", "validation_freq"),
    "evaluate": ("callbacks", "verbose"),
    "predict": ("callbacks", "verbose"),
}


def _removed(module: str, versions: str, source: str, successors: dict[str, str]) -> None:
    """`successors` maps names, separated by spaces, to advice in which `{}` stands for the name."""
    missing_in = ((module.partition(".")[0], versions),)
    for names, instead in successors.items():
        for name in names.split():
            REMOVALS[f"{module}.{name}"] = Removal(missing_in, instead.format(name), source)


for _module, _names in ONLY_IN_V1.items():
    _kept_in = _module.replace("tensorflow", "tf.compat.v1")
    _removed(
        _module, ">=2", "tensorflow 1.15.5, 2.0.0 and 2.22.0, installed", {_names: f"Use `{_kept_in}.{{}}`"}
    )
_removed(
    "tensorflow",
    ">=2",
    "tensorflow 1.15.5, 2.0.0 and 2.22.0, installed",
    {"contrib compat.v1.contrib": "Port it to the core API or to Keras"},
)
_removed(
    "tensorflow",
    ">=2.16",
    "the tensorflow-cpu 2.15.1 and 2.16.1 wheels",
    {"estimator compat.v1.estimator": "Port the model to Keras"},
)

_NUMPY = "numpy 1.23.5, 1.24.0, 1.26.4 and 2.0.0, installed"
_removed(
    "numpy",
    ">=1.23",
    "the numpy 1.22.4 and 1.23.0 wheels",
    {"asscalar": "Use `.item()`", "alen": "Use `len`"},
)
_removed(
    "numpy",
    ">=1.24",
    _NUMPY,
    {"int float complex object str": "Use the built-in `{}`", "unicode": "Use `str`"},
)
_removed("numpy", ">=1.24,<2", _NUMPY, {"bool": "Use the built-in `bool`", "long": "Use `int`"})
_removed(
    "numpy",
    ">=2",
    _NUMPY,
    {
        "NaN": "Use `np.nan`",
        "Inf Infinity infty PINF": "Use `np.inf`",
        "NINF": "Use `-np.inf`",
        "float_": "Use `np.float64`",
        "complex_": "Use `np.complex128`",
        "string_": "Use `np.bytes_`",
        "unicode_": "Use `np.str_`",
        "product": "Use `np.prod`",
        "cumproduct": "Use `np.cumprod`",
        "alltrue": "Use `np.all`",
        "sometrue": "Use `np.any`",
        "round_": "Use `np.round`",
        "mat": "Use `np.asmatrix`",
        "asfarray": "Use `np.asarray` with a float `dtype`",
    },
)

_JAX = "https://github.com/jax-ml/jax/blob/main/CHANGELOG.md"
_removed(
    "jax.ops",
    ">=0.3.2",
    _JAX,
    {"index_update": "Use `x.at[index].set(y)`", "index_add": "Use `x.at[index].add(y)`"},
)
_removed("jax.experimental", ">=0.3.16", _JAX, {"stax optimizers": "Use `jax.example_libraries.{}`"})
_removed("jax", ">=0.3.16", _JAX, {"tree_multimap tree_util.tree_multimap": "Use `jax.tree_util.tree_map`"})
_removed("jax.numpy", ">=0.4.14", _JAX, {"DeviceArray": "Use `jax.Array`"})
_removed("jax.random", ">=0.4.24", _JAX, {"KeyArray PRNGKeyArray": "Use `jax.Array`"})
_removed("jax", ">=0.4.24", _JAX, {"linear_util": "Use `jax.extend.linear_util`"})
_removed("jax.random", ">=0.4.31", _JAX, {"shuffle": "Use `jax.random.permutation` with `independent=True`"})
_removed("jax", ">=0.4.34", _JAX, {"xla_computation": "Use `jax.jit(function).lower`"})
_removed(
    "jax",
    ">=0.6",
    _JAX,
    {
        "tree_map tree_leaves tree_flatten tree_unflatten": "Use `jax.tree_util.{}`",
        "tree_structure tree_transpose": "Use `jax.tree_util.{}`",
    },
)

_removed(
    "torch",
    ">=2",
    "https://github.com/pytorch/pytorch/issues/102410",
    {"_six": "Use `torch.inf`, `str` and `collections.abc` in its place"},
)

# TensorFlow installs the Keras of its own number, and from 2.16 Keras 3.
_TENSORFLOW_WITH_KERAS = {">=2.6": ">=2.6", ">=2.9": ">=2.9", ">=2.13": ">=2.13", ">=3": ">=2.16"}


def _keras(versions: str, source: str, instead: str) -> Removal:
    return Removal((("keras", versions), ("tensorflow", _TENSORFLOW_WITH_KERAS[versions])), instead, source)


def _tf_keras(versions: str, source: str, instead: str) -> Removal:
    """With `tf-keras`, an environment variable turns `tf.keras` back into Keras 2."""
    restored_by = "tf-keras" if versions == ">=3" else None
    return Removal((("tensorflow", _TENSORFLOW_WITH_KERAS[versions]),), instead, source, restored_by)


def _removed_from_keras(
    versions: str, source: str, successors: dict[str, str], *, tf_keras_too: bool = False
) -> None:
    for names, instead in successors.items():
        for name in names.split():
            REMOVALS[f"keras.{name}"] = _keras(versions, source, instead)
            if tf_keras_too:
                REMOVALS[f"tensorflow.keras.{name}"] = _tf_keras(versions, source, instead)


_KERAS_3 = "the keras 2.15.0 and 3.0.0 wheels, and 3.16.0, installed"
_FROM_UTILS = "Import the function from `keras.utils`"
_FROM_LAYERS = "Import the layer from `keras.layers`"
_removed_from_keras(
    ">=2.6",
    "the keras 2.3.0, 2.4.3 and 2.6.0 wheels",
    {"backend.tensorflow_backend": "Use `keras.backend`, or `tf.config` for the session's settings"},
)
_removed_from_keras(
    ">=2.9",
    "the keras 2.8.0 and 2.9.0 wheels",
    {
        "layers.recurrent layers.advanced_activations layers.embeddings": _FROM_LAYERS,
        "layers.merge layers.wrappers": _FROM_LAYERS,
    },
)
_removed_from_keras(
    ">=2.13",
    "the keras 2.12.0 and 2.13.1 wheels",
    {
        "engine": "Import the class from `keras` or `keras.layers`",
        "layers.core layers.convolutional layers.pooling layers.normalization": _FROM_LAYERS,
        "utils.np_utils utils.vis_utils utils.generic_utils": _FROM_UTILS,
        "utils.data_utils utils.layer_utils": _FROM_UTILS,
        "wrappers.scikit_learn": "Use the `scikeras` package",
    },
)
_removed_from_keras(
    ">=3",
    _KERAS_3,
    {
        "preprocessing.image.ImageDataGenerator": "Use `keras.utils.image_dataset_from_directory`",
        "preprocessing.text": "Use `keras.layers.TextVectorization`",
    },
)
_removed_from_keras(
    ">=3",
    _KERAS_3,
    {
        "layers.experimental": _FROM_LAYERS,
        "optimizers.experimental": "Import the optimizer from `keras.optimizers`",
        "layers.LocallyConnected1D layers.LocallyConnected2D": "Use `tf-keras`, which keeps Keras 2",
        "backend.function": "Call a `keras.Model` with those inputs and outputs",
        "backend.learning_phase backend.set_learning_phase": "Pass `training=` to the model",
    },
    tf_keras_too=True,
)

for _method, _versions, _source, _instead in (
    *(
        (old, ">=3", _KERAS_3, f"Call `{new}`, which takes generators")
        for old, (new, _) in GENERATOR_METHODS.items()
    ),
    (
        "predict_classes",
        ">=2.6",
        "the tensorflow-cpu 2.5.3 and keras 2.6.0 wheels",
        "Take the `argmax` of `predict`, or a threshold for one output",
    ),
    ("predict_proba", ">=2.6", "the tensorflow-cpu 2.5.3 and keras 2.6.0 wheels", "Call `predict`"),
):
    KERAS_MODEL_METHODS[_method] = {
        "keras": _keras(_versions, _source, _instead),
        "tensorflow.keras": _tf_keras(_versions, _source, _instead),
    }

"""Transformations, arrays and Optax's optimizers."""

from trainlint.frameworks.roles import Autograd, Data, Is, Python, Tracing, Training
from trainlint.frameworks.table import UNKNOWN_OBJECT, Kind, alias, functions, packages, training_words

packages("jax flax optax equinox")
training_words("value_and_grad apply_updates PRNGKey")
alias("jax.tree_util.tree_map", "jax.tree_map jax.tree.map jax.tree_multimap")

ARRAY = Kind("JAX array", Is.TENSOR).array()
functions("jax.numpy jax.nn", "**", Python.HARMLESS, returns=ARRAY)
functions("jax.random", "*", Python.HARMLESS)
functions("jax.random", "permutation", Data.SHUFFLED, Data.RANDOM)
functions("jax.numpy", "array asarray", Data.ROW_WISE)
functions("jax.lax", "stop_gradient", Autograd.DETACHES, returns=ARRAY)

for _module, _compile, _gradient, _both in (
    ("jax", "jit pmap", "grad", "value_and_grad"),
    ("flax.nnx", "jit", "grad", "value_and_grad"),
    ("equinox", "filter_jit filter_pmap", "filter_grad", "filter_value_and_grad"),
):
    functions(_module, _compile, Tracing.TRACES, wraps="result")
    functions(_module, _gradient, Tracing.DIFFERENTIATES, wraps="other")
    functions(_module, _both, Tracing.DIFFERENTIATES, wraps="result and gradient")
functions("jax", "vmap checkpoint remat", Python.HARMLESS, wraps="result")
functions("jax.lax", "scan map", Tracing.TRACES, signature="f", calls="f")
functions("jax.lax", "fori_loop", Tracing.TRACES, signature="lower upper body_fun", calls="body_fun")
functions("jax.lax", "while_loop", Tracing.TRACES, signature="cond_fun body_fun", calls="body_fun")
functions("jax.tree_util", "tree_map", Python.HARMLESS)

TRANSFORMATION = Kind("Optax optimizer", Is.OPTIMIZER)
_STATEFUL = (
    "adabelief adadelta adafactor adagrad adam adamax adamw amsgrad lamb lion nadam radam rmsprop yogi"
)
functions("optax", f"{_STATEFUL} sgd chain GradientTransformation", returns=TRANSFORMATION)
functions("optax", f"{_STATEFUL} scale_by_adam scale_by_rms trace", Training.KEEPS_STATE)
functions("optax", "sgd", Training.STATE_IF_MOMENTUM, signature="learning_rate momentum")
TRANSFORMATION.methods("init", Training.STARTS_STATE, Python.HARMLESS, signature="params")
TRANSFORMATION.methods("update", Training.UPDATE, Python.HARMLESS, signature="updates state params")
functions("optax equinox", "apply_updates", Training.UPDATE, Python.HARMLESS, signature="params updates")

TRAIN_STATE = Kind("Flax train state")
TRAIN_STATE.evidence("apply_gradients(grads) apply_gradients")
functions("flax.training.train_state", "TrainState", returns=TRAIN_STATE)
functions("flax.training.train_state.TrainState", "create", Training.STARTS_STATE, returns=TRAIN_STATE)
TRAIN_STATE.methods("apply_gradients", Training.UPDATE, Python.HARMLESS, returns=TRAIN_STATE)
functions("flax.struct", "dataclass", Python.HAS_FIELDS)
UNKNOWN_OBJECT.methods("block_until_ready", Python.SAME_OBJECT, Python.HARMLESS)

"""Random keys, and the state of optimizers."""

from trainlint.frameworks.jax.core import ARRAY, TRAIN_STATE, TRANSFORMATION
from trainlint.frameworks.roles import Key, State
from trainlint.frameworks.table import functions

SAMPLERS = """ball bernoulli beta binomial bits categorical cauchy chisquare choice dirichlet
    double_sided_maxwell exponential f gamma generalized_normal geometric gumbel laplace loggamma logistic
    lognormal maxwell multinomial multivariate_normal normal orthogonal pareto permutation poisson rademacher
    randint rayleigh t triangular truncated_normal uniform wald weibull_min"""
functions("jax.random", SAMPLERS, Key.DRAWS, returns=ARRAY, signature="key")
functions("jax.random", "permutation choice", Key.REORDERS)
functions("jax.random", "PRNGKey key", Key.FROM_SEED, signature="seed")
functions("jax.random", "split", Key.SPLITS, signature="key num")
functions("jax.random", "fold_in", Key.FOLDS_IN, signature="key data")
functions("jax.numpy numpy", "allclose array_equal equal isclose", Key.COMPARES)
functions("numpy.testing", "*", Key.COMPARES)
functions("jax.numpy jax.lax", "where select", Key.SELECTS)

TRANSFORMATION.methods("update", State.ADVANCES)
functions("optax equinox", "apply_updates", State.APPLIES)
functions(
    "optax optax.schedules",
    """cosine_decay_schedule exponential_decay join_schedules linear_schedule piecewise_constant_schedule
    polynomial_schedule warmup_cosine_decay_schedule""",
    State.COUNTS_STEPS,
)
TRAIN_STATE.methods("apply_gradients", State.REPLACES)
functions("flax.linen", "BatchNorm", State.KEEPS_STATISTICS)

# Keywords of Flax's `apply`, which programs call on objects of any origin.
KEYS_KEYWORD = "rngs"
MUTABLE_KEYWORD = "mutable"
STATISTICS = "batch_stats"
UPDATE_METHOD = "update"  # of an optimizer; it gives the updates and the new state

"""The calls that start JAX's back end. Importing JAX does not."""

from trainlint.frameworks.roles import Runtime
from trainlint.frameworks.table import functions

functions(
    "jax",
    "default_backend device_count device_put devices local_device_count local_devices",
    Runtime.STARTS_XLA,
)
functions("jax.random", "PRNGKey key", Runtime.STARTS_XLA)
functions("jax.numpy", "arange array asarray ones zeros", Runtime.STARTS_XLA)

_MEMORY = ("XLA_PYTHON_CLIENT_ALLOCATOR", "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_PREALLOCATE")

"""What JAX compiles and caches, its gradient functions, and copies to and from the device."""

from trainlint.frameworks.jax.core import ARRAY
from trainlint.frameworks.roles import Compiles, Gradient, Host, Python, Traced
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

functions("jax", "jit pmap", Compiles.EACH_FUNCTION)
functions("flax.nnx", "jit", Compiles.EACH_WRAPPER)
functions("equinox", "filter_jit filter_pmap", Compiles.EACH_DEFINITION, Traced.FREEZES_PYTHON)
functions("equinox", "filter_jit", Traced.ON_NUMBERS)
functions("jax flax.nnx", "jit pmap", Traced.FREEZES_PYTHON, Traced.ON_STATIC_ARGUMENTS)
functions("jax.lax", "scan map fori_loop while_loop", Traced.FREEZES_PYTHON, Traced.ITERATES)
functions("jax", "disable_jit", Compiles.SWITCHED_OFF)
STATIC_KEYWORDS = ("static_argnums", "static_argnames", "static_broadcasted_argnums")

_GRADIENT = (Gradient.NEEDS_ONE_OUTPUT, Gradient.SLOW_UNCOMPILED)
functions("jax", "grad value_and_grad", *_GRADIENT, signature="fun argnums has_aux", note="jax.jit")
functions("flax.nnx", "grad value_and_grad", *_GRADIENT, Gradient.BY_WEIGHTS, note="flax.nnx.jit")
functions("equinox", "filter_grad filter_value_and_grad", *_GRADIENT, note="equinox.filter_jit")

functions("jax", "device_get block_until_ready", Host.WAITS, Python.HARMLESS)
functions("jax", "device_put", Host.UPLOADS)
functions("jax.numpy", "array asarray", Host.UPLOADS)
UNKNOWN_OBJECT.methods("block_until_ready", Host.WAITS)
ARRAY.methods("item tolist block_until_ready", Host.WAITS, Python.HARMLESS)

AUXILIARY_FLAG = "has_aux"  # the differentiated function also returns other things

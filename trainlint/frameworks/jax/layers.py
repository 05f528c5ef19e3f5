"""Layers that hold their own weights, activations and what Optax's losses expect."""

from trainlint.frameworks.roles import Is, Layer, Loss, Output, Python, Training
from trainlint.frameworks.table import Kind, functions

# Linen's modules are left out: they hold no weights, and `compact` makes their layers on each call.
MODULE = Kind("Flax NNX or Equinox module", Is.MODEL)
MODULE.methods("__call__", Training.FORWARD, Python.HARMLESS, forwards="__call__")
_WEIGHTED = (Training.MAKES_WEIGHTS, Layer.RANDOM_WEIGHTS)
functions("flax.nnx equinox", "Module", returns=MODULE)
functions("flax.nnx", "BatchNorm Conv ConvTranspose Embed LayerNorm Linear", *_WEIGHTED, returns=MODULE)
functions("equinox.nn", "Conv1d Conv2d Embedding LayerNorm Linear MLP", *_WEIGHTED, returns=MODULE)

functions("jax.nn flax.linen flax.nnx", "softmax", Output.SOFTMAX)
functions("jax.nn flax.linen flax.nnx", "sigmoid", Output.SIGMOID)
functions(
    "optax optax.losses",
    "sigmoid_binary_cross_entropy softmax_cross_entropy softmax_cross_entropy_with_integer_labels",
    Loss.TAKES_LOGITS,
    signature="logits labels",
)

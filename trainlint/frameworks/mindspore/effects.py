"""Calls that leave their data set or tensor as it is."""

from trainlint.frameworks.mindspore.core import TENSOR
from trainlint.frameworks.mindspore.datasets import DATASET
from trainlint.frameworks.roles import Effect

DATASET.methods(
    "batch concat filter map padded_batch project rename repeat shuffle skip",
    Effect.ONLY_RETURNS,
    Effect.NEVER_FOR_SHOW,
)
TENSOR.methods("astype clamp clip transpose", Effect.ONLY_RETURNS)
DATASET.methods("shuffle", Effect.KEEPS_FORM)
TENSOR.methods("clamp clip", Effect.KEEPS_FORM)

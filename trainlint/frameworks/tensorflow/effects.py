"""Calls that leave their data set or tensor as it is."""

from trainlint.frameworks.roles import Effect
from trainlint.frameworks.table import functions
from trainlint.frameworks.tensorflow.core import DATASET

DATASET.methods(
    """batch cache concatenate filter flat_map interleave map padded_batch prefetch repeat shard shuffle skip
    unbatch with_options""",
    Effect.ONLY_RETURNS,
    Effect.NEVER_FOR_SHOW,
)
functions(
    "tensorflow",
    """cast clip_by_global_norm clip_by_norm clip_by_value stop_gradient
    tensor_scatter_nd_add tensor_scatter_nd_update transpose""",
    Effect.ONLY_RETURNS,
)
functions("tensorflow", "clip_by_global_norm", Effect.GIVES_SEVERAL)
functions("tensorflow.random", "shuffle", Effect.ONLY_RETURNS)
DATASET.methods("cache prefetch shuffle with_options", Effect.KEEPS_FORM)
DATASET.methods("batch padded_batch", Effect.BATCHES)
functions(
    "tensorflow",
    "clip_by_norm clip_by_value random.shuffle tensor_scatter_nd_add tensor_scatter_nd_update",
    Effect.KEEPS_FORM,
)

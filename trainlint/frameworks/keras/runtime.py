"""The calls that need TensorFlow's devices, where TensorFlow is the back end."""

from trainlint.frameworks.keras.core import MODEL
from trainlint.frameworks.roles import Runtime
from trainlint.frameworks.table import functions

MODEL.methods("fit train_on_batch predict evaluate", Runtime.STARTS_EAGER_CONTEXT)
functions("keras", "load_model", Runtime.STARTS_EAGER_CONTEXT)
functions("keras.backend", "get_session", Runtime.READS_CUDA_SETTINGS)

"""Copies between the host and a device."""

from trainlint.frameworks.pytorch.core import TENSOR
from trainlint.frameworks.roles import Host
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

TENSOR.methods("item tolist cpu", Host.WAITS)  # `numpy` works only on what is on the host already
UNKNOWN_OBJECT.methods("item tolist numpy cpu", Host.WAITS)
TENSOR.methods("to cuda", Host.UPLOADS)
functions("torch", "device", Host.NAMES_DEVICE)
functions("torch.cuda torch.mps", "synchronize", Host.WAITS_FOR_ALL)
functions("torch.cuda torch.mps", "empty_cache", Host.FREES_CACHE)

"""The models that PyTorch's hub builds."""

from trainlint.api import Program
from trainlint.api.flow import text_pieces
from trainlint.api.trace import Call

HUB_LOADER = "torch.hub.load"

# Their models come with trained weights unless told otherwise. Those of `pytorch/vision` do not.
_TRAINED_BY_DEFAULT = ("facebookresearch/dino", "ultralytics/yolov5")


def is_trained_by_default(program: Program, call: Call) -> bool:
    repository = call.subject if call.api == HUB_LOADER else None
    names = text_pieces(program, repository) if repository else []
    return bool(names) and all(name.startswith(_TRAINED_BY_DEFAULT) for name in names)

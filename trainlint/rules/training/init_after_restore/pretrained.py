"""`self.encoder = AutoModel.from_pretrained(name)`, then `self.apply(initialize)`."""

from collections.abc import Iterator

from trainlint.api import Program, remembered
from trainlint.api.flow import OBJECT, truth, uses_of
from trainlint.api.libraries import imported_packages, last_name
from trainlint.api.objects import held_by, may_be_same
from trainlint.api.order import in_order, is_earlier
from trainlint.api.roles import Is
from trainlint.api.trace import Call, Write
from trainlint.rules.training.init_after_restore.overwrites import Overwrite
from trainlint.rules.training.init_after_restore.setters import (
    call_on_model,
    first_value_setters,
    reaches_layers,
)


def initializers_of_pretrained(program: Program) -> Iterator[Overwrite]:
    """Each call that initializes the layers of a pretrained model, with the call that made the model."""
    for setter in first_value_setters(program):
        visit = call_on_model(program, setter)
        if visit and visit.receiver and visit is not setter:
            for model, layer in _pretrained_parts(program, visit):
                if reaches_layers(program, setter, layer):
                    yield Overwrite(visit, model)


@remembered
def _pretrained_parts(program: Program, visit: Call) -> list[tuple[Call, str]]:
    """The pretrained models that `visit` goes through, each with a class of layer that it is sure to have."""
    parts = in_order(held_by(visit.receiver)) if visit.receiver else []
    return [
        (part, layer)
        for part in parts
        if isinstance(part, Call) and (layer := _pretrained_layer(program, part))
        if may_be_same(part, visit.receiver or part) or _is_attached_before(program, part, visit)
    ]


def _is_attached_before(program: Program, part: Call, visit: Call) -> bool:
    stores = (use for use in uses_of(program, [part], OBJECT) if isinstance(use, Write))
    return any(store.kind == "attribute" and is_earlier(store, visit) for store in stores)


def _pretrained_layer(program: Program, model: Call) -> str | None:
    """Every transformer has linear layers, and every model of images has a convolution."""
    if last_name(model) == "from_pretrained":
        return "Linear" if program.is_a(model, Is.MODEL) else None
    choice = model.keywords.get("pretrained") or model.keywords.get("weights")
    is_of_images = program.is_a(model, Is.MODEL) or "torchvision" in imported_packages(program)
    return "Conv2d" if choice and is_of_images and truth(program, choice) is not False else None

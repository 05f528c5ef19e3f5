"""What shows that an object of unknown class is a PyTorch module, and so no tensor."""

import re

from trainlint.api import Program, remembered
from trainlint.api.code import dotted_names, project_code, syntax
from trainlint.api.flow import OBJECT, direct_uses, options, sources_of, through_calls
from trainlint.api.libraries import last_name, words
from trainlint.api.objects import calls_on, taken_from
from trainlint.api.roles import Is, Python
from trainlint.api.trace import Attribute, Call, Element, Item, Value, Write
from trainlint.rules.training.shared.hub import HUB_LOADER

# No tensor has these.
_MODULE_METHODS = words(
    "children encode eval forward generate load_state_dict modules named_modules named_parameters parameters"
    " state_dict train"
)
# In PyTorch, transformers and timm.
_GIVE_A_MODULE = words(
    "get_classifier get_decoder get_encoder get_input_embeddings get_output_embeddings get_submodule"
)
_LAYER_NAME = re.compile(
    r"(bn|conv|layer)\d*|(de|en)coder|blocks|classifier|embeddings|fc|features|(lm_)?head|layers|patch_embed"
)
_WEIGHT_CLASSES = words("Buffer Parameter UninitializedParameter")  # those of `nn` that are tensors
_COPIED_FROM = OBJECT.also(through_calls(Python.COPIES))


def acts_as_module(program: Program, owner: Value) -> bool:
    """Whether `owner` is called, gets a method of modules, or is copied or taken from a module."""
    return any(
        _is_library_layer(program, source)
        or (isinstance(source, Call) and source.method in _GIVE_A_MODULE)
        or any(
            isinstance(use, Call) and source in options(use.callee) for use in direct_uses(program, source)
        )
        or any(call.method in _MODULE_METHODS for call in calls_on(program, source))
        or (isinstance(source, Attribute) and source.attribute in _attributes_for_layers(program))
        for source in sources_of(program, [owner], _COPIED_FROM)
    )


def _is_library_layer(program: Program, value: Value) -> bool:
    """Whether `value` is like an item of `model.children()`, or like `resnet.conv1` or `bert.layer[0]`."""
    if isinstance(value, Element) and last_name(value.source) in ("children", "modules"):
        return True
    named = value
    while isinstance(named, (Element, Item)):
        named = named.source if isinstance(named, Element) else named.base
    if not (isinstance(named, Attribute) and _LAYER_NAME.fullmatch(named.attribute)):
        return False
    wholes = (whole for whole in taken_from(named) if isinstance(whole, Call) and whole.api)
    return any(
        program.is_a(whole, Is.MODEL) or last_name(whole) == "from_pretrained" or whole.api == HUB_LOADER
        for whole in wholes
    )


@remembered
def _attributes_for_layers(program: Program) -> set[str]:
    """The attributes to which the project only ever assigns a new layer, as in `self.head = nn.Linear()`."""
    writes = (write for write in program.events(Write) if write.kind == "attribute")
    followed = {write.statement for write in writes if program.is_always_a(write.value, Is.MODEL)}
    layers: set[str] = set()
    others: set[str] = set()
    for assignment in project_code(program, syntax.Assign):
        names = dotted_names(assignment.value.callee) if isinstance(assignment.value, syntax.Call) else []
        is_layer = names[-2:-1] == ["nn"] and names[-1][0].isupper() and names[-1] not in _WEIGHT_CLASSES
        targets = (target.name for target in assignment.targets if isinstance(target, syntax.Attribute))
        (layers if is_layer or assignment in followed else others).update(targets)
    return layers - others

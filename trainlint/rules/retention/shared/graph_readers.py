"""Whether code would notice that a tensor has lost its autograd graph."""

import sys
from collections.abc import Iterable

from trainlint.api import Program, remembered
from trainlint.api.autograd import GRAPH_ATTRIBUTES, GRAPH_NAMES, known_losses, may_need_gradients
from trainlint.api.code import syntax
from trainlint.api.flow import POSSIBLE_GRADIENT, Way, first_sources_of, passes_gradient, reached_by
from trainlint.api.libraries import RECORDING_NAMES, words
from trainlint.api.objects import Maker, flattened, identity, maker_of
from trainlint.api.order import sets_outer_variable
from trainlint.api.roles import Autograd, Is, Python, Returns, Training
from trainlint.api.trace import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Element,
    Function,
    Instance,
    Item,
    Node,
    Partial,
    Unknown,
    Value,
    Write,
)

# What these return runs code that a file or a string chooses.
_CODE_LOADER_PREFIXES = tuple(
    words("""builtins.__import__ builtins.eval builtins.globals builtins.locals builtins.vars importlib.
    mlflow. pickle. pydoc.locate runpy. sys.modules torch.export.load torch.jit.load torch.load
    torch.package.""")
)
# Libraries that compute no gradient unless they are asked for one by name.
_GRADIENT_FREE_PACKAGES = words("""accelerate albumentations cv2 datasets efficientnet_pytorch einops
    evaluate h5py imageio IPython librosa loguru matplotlib mlflow nibabel nltk numpy pandas PIL
    pretrainedmodels progress progressbar rich sacrebleu scipy seaborn segmentation_models_pytorch
    seqeval skimage sklearn soundfile tensorboardX thop timm tokenizers torch torchaudio torchinfo
    torchmetrics torchsummary torchtext torchvision tqdm transformers visdom wandb yaml""")
# Methods of loggers, tokenizers, containers and files, for objects of an unknown class.
_REPORTING_METHODS = RECORDING_NAMES | words("append batch_decode extend items keys values writerow")


def uses_graph(node: Node) -> bool:
    """Whether `node` back-propagates or looks at a graph, as `tensor.grad_fn` does."""
    if isinstance(node, Attribute):
        return node.attribute in GRAPH_ATTRIBUTES
    return isinstance(node, Call) and (Training.BACKWARD in node.roles or node.method in GRAPH_NAMES)


def attached_results(program: Program, tensor: Value) -> list[Value]:
    """`tensor` and all that is computed from it and may share its graph."""
    reached = reached_by(program, [tensor], POSSIBLE_GRADIENT)
    return [value for value in reached if passes_gradient(program, value)]


def may_need_graph(program: Program, node: Node) -> bool:
    """Whether `node` uses a graph, or runs unknown code that may. The body of a followed call is left out."""
    return uses_graph(node) or (isinstance(node, Call) and not _is_gradient_free(program, node))


def is_code_for_gradients(program: Program, value: Value) -> bool:
    """Whether `value` is a function or a class whose code may need gradients."""
    code = value.callee if isinstance(value, Partial) else value
    if isinstance(code, Api):
        return not is_from_gradient_free_library(code)
    if isinstance(code, (Function, Class)) and code.definition:
        return may_need_gradients(program, code.definition)
    return False


def is_from_gradient_free_library(api: Api) -> bool:
    return api.qualified.partition(".")[0] in _GRADIENT_FREE_PACKAGES or _is_standard(api)


def top_level_names(nodes: Iterable[Node]) -> frozenset[str]:
    """The variables that `nodes` set and that other files can import."""
    writes = (node for node in nodes if isinstance(node, Write) and node.kind == "variable")
    return frozenset(
        write.target
        for write in writes
        if write.target and (write.frame is None or sets_outer_variable(write))
    )


def _is_gradient_free(program: Program, call: Call) -> bool:
    if _may_run_other_code(program, call.syntax):
        return False
    if call.result is not None and not (call.row.roles or call.keeps_nothing):
        return True
    if any(is_code_for_gradients(program, value) for value in (call.callee, *call.given)):
        return False
    if isinstance(call.callee, (Function, Class)):
        return True
    if maker_of(call) in Maker.UNKNOWN_CODE:
        if call.may_act_as(Autograd.KEEPS_GRAPH):
            return True  # a method of tensors
    elif call.roles.isdisjoint({Training.FORWARD, Training.PREDICT}):
        return True
    if call.method in _REPORTING_METHODS or identity(call.callee) in known_losses(program).functions:
        return True
    return all(_is_trusted(program, owner, call) for owner in first_sources_of(program, [call.callee], _CODE))


@remembered
def _may_run_other_code(program: Program, call: syntax.Syntax) -> bool:
    """Whether a callee that was not followed, as in `(f if plain else unknown)(x)`, may need gradients."""
    return any(
        not is_from_gradient_free_library(owner) or _is_standard(owner) or _loads_code(owner)
        if isinstance(owner, Api)
        else not (isinstance(owner, Constant) or program.is_a(owner, Is.MODEL))
        for owner in first_sources_of(program, program.trace.unfollowed_callees.get(call, ()), _CODE)
    )


def _code_owners(program: Program, value: Value) -> list[Value]:
    """One step back to whose code a callee is: from `a.b(x).c` to `a`. The way ends at a tensor."""
    if program.is_a(value, Is.TENSOR):
        return []
    match value:
        case Call(subject=Value() as subject) if value.roles & {Python.SAME_OBJECT, Python.COPIES}:
            return [subject]
        case Call() if Returns.AS_LAST_PART in value.roles:
            return flattened(value.given)
        case Call(arguments=[Container() as layers]) if program.is_a(value, Is.MODEL):
            return [value.callee, *flattened([layers])]
        case Call(api="builtins.getattr", arguments=[owner, *_]):
            return [value.callee, owner]
        case Call():
            return [value.callee]
        case Element() if not program.is_a(value.source, Is.LOADER):
            return [value.source]
        case Attribute(base=Instance() as owner):
            return owner.of.foreign_bases or [owner]
        case Attribute() | Item():
            return [value.base]
    return []


_CODE = Way(_code_owners)


def _is_trusted(program: Program, owner: Value, call: Call) -> bool:
    """Whether the code that `owner` supplies for `call` does without gradients."""
    is_known = maker_of(call) not in Maker.UNKNOWN_CODE
    match owner:
        case Api() if owner is not call.callee and _loads_code(owner):
            is_run = call.receiver is None or program.is_a(call.receiver, Is.MODEL)
            return not is_run and is_from_gradient_free_library(owner)
        case Api():
            is_looked_up = call.receiver is None and owner is not call.callee  # as by `getattr`
            return is_from_gradient_free_library(owner) and not (is_looked_up and _is_standard(owner))
        case Instance() if call.receiver is None and program.is_a(owner, Is.MODEL):
            return True  # a layer of the project, whose code is judged by its names
        case Unknown() | Instance():
            return is_known  # its uses show a model, whose code is taken to be in the project
        case Element():
            return call.receiver is not None  # a method of a batch
        case Function() | Class():
            return is_known and not is_code_for_gradients(program, owner)
    return True


def _loads_code(api: Api) -> bool:
    return api.qualified.startswith(_CODE_LOADER_PREFIXES)


def _is_standard(api: Api) -> bool:
    return api.qualified.partition(".")[0] in sys.stdlib_module_names

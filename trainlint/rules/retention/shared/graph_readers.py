"""Whether code would notice that a tensor has lost its autograd graph."""

import sys
from collections.abc import Callable, Iterable

from trainlint import syntax
from trainlint.facts.api_names import GRADIENT_FLAG, GRAPH_NAMES, RECORDING_NAMES, words
from trainlint.facts.backprop.gradient_code import may_need_gradients
from trainlint.facts.backprop.losses import known_losses
from trainlint.facts.flow.dataflow import reachable, uses
from trainlint.facts.flow.gradient_way import passes_gradient
from trainlint.facts.frames import sets_outer_variable
from trainlint.facts.objects.aliases import flattened, whole_of
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Autograd, Is, Python, Returns, Training
from trainlint.interpreter.alternatives import identity, stands_for
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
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
    Partial,
    Unknown,
    Value,
)

# What these give runs code that a file or a string chooses.
_CODE_LOADERS = """builtins.__import__ builtins.eval builtins.globals builtins.locals builtins.vars importlib.
    mlflow. pickle. pydoc.locate runpy. sys.modules torch.export.load torch.jit.load
    torch.load torch.package."""
_CODE_LOADER_PREFIXES = tuple(_CODE_LOADERS.split())
# Libraries that compute no gradient unless they are asked for one by name.
_GRADIENT_FREE_PACKAGES = words("""accelerate albumentations cv2 datasets efficientnet_pytorch einops
    evaluate h5py imageio IPython librosa loguru matplotlib mlflow nibabel nltk numpy pandas PIL
    pretrainedmodels progress progressbar rich sacrebleu scipy seaborn segmentation_models_pytorch
    seqeval skimage sklearn soundfile tensorboardX thop timm tokenizers torch torchaudio torchinfo
    torchmetrics torchsummary torchtext torchvision tqdm transformers visdom wandb yaml""")
# Methods of loggers, tokenizers, containers and files, for objects whose class is out of sight.
_REPORTING_METHODS = RECORDING_NAMES | {
    "append",
    "batch_decode",
    "extend",
    "items",
    "keys",
    "values",
    "writerow",
}


def readers(program: Program, starts: Iterable[Value], through: Callable[[Node], bool]) -> set[Node]:
    """These values and all that is made from them or taken out of them, beyond what `through` accepts."""
    pending = list(starts)
    reached: set[Node] = set(pending)
    while pending:
        value = pending.pop()
        for each in (*uses(program, value, lambda _: False), *_parts_taken(program).get(value, ())):
            if each not in reached:
                reached.add(each)
                if isinstance(each, Value) and through(each):
                    pending.append(each)
    return reached


@remembered
def _parts_taken(program: Program) -> dict[Value | None, list[Value]]:
    """The readers of a container that are not among its uses: its items, and followed calls like `f(*it)`."""
    parts = (*program.events(Item), *program.trace.derived)
    taken: list[tuple[Value | None, Value]] = [
        (whole_of(each), each) for each in parts if isinstance(each, (Item, Element))
    ]
    spreading = (call for call in program.events(Call) if call.function and call.spread)
    return grouped([*taken, *((each, call) for call in spreading for each in call.keywords.values())])


def graph_readers(program: Program, starts: Iterable[Value]) -> set[Node]:
    """The `readers` that the graphs of these values reach."""
    return readers(program, starts, lambda each: passes_gradient(program, each))


def uses_graph(node: Node) -> bool:
    """Whether it back-propagates or looks at a graph, as `tensor.grad_fn` does."""
    if isinstance(node, Attribute):
        return node.attribute in GRAPH_NAMES or node.attribute == GRADIENT_FLAG
    return isinstance(node, Call) and (Training.BACKWARD in node.roles or node.method in GRAPH_NAMES)


def top_level_names(nodes: Iterable[Node]) -> frozenset[str]:
    """The variables that other files can import, of those that these events set."""
    writes = (each for each in nodes if isinstance(each, Write) and each.sort == "variable")
    return frozenset(
        each.target for each in writes if each.target and (each.frame is None or sets_outer_variable(each))
    )


def is_gradient_free(program: Program, call: Call) -> bool:
    """Whether a call is known to run as well without gradients. What a followed call does is left open."""
    if uses_graph(call) or _may_run_other_code(program, call.syntax):
        return False
    if call.result is not None and not (call.row.roles or call.keeps_nothing):
        return True
    if any(is_code_for_gradients(program, each) for each in (call.callee, *call.given)):
        return False
    if isinstance(call.callee, (Function, Class)):
        return True
    if not call.is_opaque and Training.FORWARD not in call.roles and Training.PREDICT not in call.roles:
        return True
    if call.method in _REPORTING_METHODS or identity(call.callee) in known_losses(program).functions:
        return True
    if call.is_opaque and call.may_act_as(Autograd.KEEPS_GRAPH):
        return True  # a method of tensors
    return all(_is_trusted(program, each, call) for each in _makers(program, call.callee))


@remembered
def _may_run_other_code(program: Program, call: syntax.Syntax) -> bool:
    """Whether a callee that was not followed, as in `known if plain else unknown`, may need gradients."""
    others = set(program.trace.passed_over.get(call, ()))
    return any(
        not is_from_gradient_free_library(maker) or _is_standard(maker) or _loads_code(maker)
        if isinstance(maker, Api)
        else not (isinstance(maker, Constant) or program.is_a(maker, Is.MODEL))
        for each in others
        for maker in _makers(program, each)
    )


def _loads_code(api: Api) -> bool:
    return api.qualified.startswith(_CODE_LOADER_PREFIXES)


def is_from_gradient_free_library(api: Api) -> bool:
    return api.qualified.partition(".")[0] in _GRADIENT_FREE_PACKAGES or _is_standard(api)


def _is_standard(api: Api) -> bool:
    return api.qualified.partition(".")[0] in sys.stdlib_module_names


def is_code_for_gradients(program: Program, value: Value) -> bool:
    """Whether it is a function or a class whose code may need gradients."""
    code = value.callee if isinstance(value, Partial) else value
    if isinstance(code, Api):
        return not is_from_gradient_free_library(code)
    if isinstance(code, (Function, Class)) and code.definition:
        return may_need_gradients(program, code.definition)
    return False


def _makers(program: Program, callee: Value) -> list[Value]:
    """Where the code behind a callee comes from: `a` for `a.b(x).c`. Tensors and their items have none."""

    def behind(value: Value) -> list[Value]:
        if alternatives := stands_for(value):
            return alternatives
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

    return [each for each in reachable([callee], behind) if not behind(each)]


def _is_trusted(program: Program, maker: Value, call: Call) -> bool:
    match maker:
        case Api() if maker is not call.callee and _loads_code(maker):
            is_run = call.receiver is None or program.is_a(call.receiver, Is.MODEL)
            return not is_run and is_from_gradient_free_library(maker)
        case Api():
            is_looked_up = call.receiver is None and maker is not call.callee  # as by `getattr`
            return is_from_gradient_free_library(maker) and not (is_looked_up and _is_standard(maker))
        case Instance() if call.receiver is None and program.is_a(maker, Is.MODEL):
            return True  # a layer of the project, which `needs_gradients_unasked` judges
        case Unknown() | Instance():
            return not call.is_opaque  # its uses show a model, whose code is taken to be in the project
        case Element():
            return call.receiver is not None  # a method of a batch
        case Function() | Class():
            return not call.is_opaque and not is_code_for_gradients(program, maker)
    return True

"""Whether a value is one PyTorch tensor, a tuple of them or a single number."""

from trainlint.facts.backprop.autograd import attached_source
from trainlint.facts.backprop.gradient_code import may_change_reduction
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.flow.dataflow import changes_with, direct_uses, uses
from trainlint.facts.flow.gradient_way import ARITHMETIC, records_gradients
from trainlint.facts.objects.aliases import calls_on, flattened, objects
from trainlint.facts.order.guards import guards, is_type_test
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Autograd, Is, Python, Returns, Training
from trainlint.interpreter.alternatives import identity, options, stands_for
from trainlint.interpreter.contexts import Attempt, Guard, Loop, Node
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Constant,
    Container,
    Item,
    Operation,
    Slice,
    Tuple,
    Value,
)
from trainlint.rules.retention.shared.result_settings import may_give_other_form, may_lack_weights

_ADD_LAYERS = frozenset({"add_module", "append", "extend", "insert"})
_TAKE_NUMBERS_FIRST = frozenset(f"torch.{name}" for name in ("add", "as_tensor", "div", "mul", "pow", "sub"))
_PACKING_PREFIX = "torch.nn.utils.rnn.pack"

_DEEPEST = 12
_LONGEST_CHAIN = 60


def is_one_tensor(program: Program, value: Value) -> bool:
    """Whether `value` is a tensor whenever it is attached, where a model might return a tuple or a dict."""
    if stands_for(value):
        return all(is_one_tensor(program, each) for each in options(value) if stands_for(each) is None)
    match value:
        case Constant() | Tuple() | Container():
            return False
        case Operation():
            return value.symbol in ARITHMETIC
        case Call(api="builtins.sum" | "builtins.abs"):
            return True
        case Item(base=base) if not isinstance(value.key, Slice) and is_tensor_tuple(base):
            return not (_may_be_paired_state(value) or _may_be_packed(value))
        case Item() if is_one_tensor(program, value.base):
            return True
    return _gives_tensor(program, value) or any(
        _needs_tensor(program, use, value) or (isinstance(use, Operation) and use.symbol in ARITHMETIC)
        for use in direct_uses(program, value)
    )


def is_always_tensor(program: Program, value: Value, at: Node) -> bool:
    """Whether `value` is a tensor on every way to `at`. A term that is switched off is often a plain 0."""
    answers: dict[Value, bool] = {}

    def holds(each: Value, depth: int) -> bool:
        if each not in answers:
            answers[each] = isinstance(each, Carried)  # true on a later pass if it is on the first
            answers[each] = depth < _LONGEST_CHAIN and is_tensor(each, depth + 1)
        return answers[each]

    def is_tensor(each: Value, depth: int) -> bool:
        tests = (use for use in direct_uses(program, each) if isinstance(use, Value) and is_type_test(use))
        if not isinstance(each, Call) and any(tests):
            return False
        for since, other in _fallbacks(program).get(each, ()):
            if since <= at.index and not (holds(other, depth) or _is_shown_tensor(program, each, at, since)):
                return False
        return _is_shown_tensor(program, each, at) or follows(each, depth)

    def follows(each: Value, depth: int) -> bool:
        if alternatives := stands_for(each):
            return all(holds(one, depth) for one in alternatives)
        match each:
            case Operation():
                return each.symbol in ARITHMETIC and any(holds(one, depth) for one in each.operands)
            case Item(base=base) if is_tensor_tuple(base):
                return is_one_tensor(program, each) and (_is_first(each) or not may_lack_weights(base))
            case Item(base=base):
                return holds(base, depth)
            case Call(api="builtins.abs", arguments=[inner]):
                return holds(inner, depth)
            case Call(api="builtins.sum", arguments=[Container(is_exact=True) as terms]):
                return any(holds(one, depth) for one in terms.contents)
            case Call() if identity(each.callee) in _loss_functions(program):
                return True
        return _gives_tensor(program, each)

    return holds(value, 0)


@remembered
def _fallbacks(program: Program) -> dict[Value, list[tuple[int, Value]]]:
    """What may come in place of a value though the trace does not say so, and from which position on.

    A loop may make no pass, a dict may lack the key in `terms.get("kl")`, and `next` may find nothing.
    """
    found: list[tuple[Value, tuple[int, Value]]] = [
        (cell.following, (loop.end, cell.initial))
        for loop in program.events(Loop)
        for cell in loop.carried
        if cell.following and loop.end and isinstance(cell.initial, Constant)
    ]
    for call in program.events(Call):
        if call.result and (call.method in ("get", "pop") or call.api == "builtins.next"):
            if len(call.arguments) == 2:
                found.append((call.result, (call.index, call.arguments[1])))
            elif call.method == "get" and call.function is None:
                found.append((call.result, (call.index, Constant(None))))
    return grouped(found)


def _gives_tensor(program: Program, call: Value) -> bool:
    """Whether the tables show that a call gives one tensor."""
    if not isinstance(call, Call) or is_tensor_tuple(call) or call.api in ("builtins.sum", "builtins.abs"):
        return False
    if may_give_other_form(call):
        return False
    if Autograd.ALSO_INDICES in call.roles:
        return True
    if Training.FORWARD in call.roles:
        return call.receiver is not None and _is_plain_layer(program, call.receiver)
    if Autograd.KEEPS_GRAPH not in call.roles or program.kind(call):
        return Autograd.KEEPS_GRAPH in call.roles and program.is_a(call, Is.AUTOGRAD_TENSOR)
    # A method such as `mean`, which NumPy's arrays have too.
    return bool(attached_source(program, call)) or records_gradients(program, call) is not True


def _is_plain_layer(program: Program, layer: Value) -> bool:
    def is_plain(made: Value) -> bool:
        if not isinstance(made, Call) or may_give_other_form(made):
            return False
        if Returns.AS_LAST_PART in made.roles:
            if made.spread or any(each.method in _ADD_LAYERS for each in calls_on(program, made)):
                return False
            return bool(made.arguments) and _is_plain_layer(program, made.arguments[-1])
        return Returns.ONE_TENSOR in made.roles and Returns.SEVERAL not in made.roles

    return all(map(is_plain, objects(layer)))


def _is_shown_tensor(program: Program, value: Value, at: Node, since: int = 0) -> bool:
    """Whether `value` is used as a tensor, from position `since` on, whenever `at` runs."""
    conditions = {(each.test, each.holds) for each in guards(at)}
    is_fixed = isinstance(value, (Call, Attribute, Item)) and stands_for(value) is None

    def may_skip(context: Node, use: Node) -> bool:
        if not isinstance(context, Guard):
            return isinstance(context, Attempt) and not at.is_inside(context)
        if (context.test, context.holds) in conditions:
            return False
        # The setting that guards a use, as in `if args.aux:`, may be what makes this part of a result.
        if Training.BACKWARD not in use.roles and not _is_whole_result(value):
            return True
        # What one call gives does not hang on a setting such as `if training:`, but may on the batch.
        return not (is_fixed and value.loops) or changes_with(context.test, value.loops[-1])

    reads = _same_reads(program).get(identity(value), [value]) if is_fixed else [value]
    return any(
        use.index >= since
        and _needs_tensor(program, use, read)
        and not any(may_skip(each, use) for each in use.chain())
        for read in reads
        for use in uses(program, read, lambda each: isinstance(each, (Tuple, Container)))
    )


def _is_whole_result(value: Value) -> bool:
    if not isinstance(value, Call) or value.method in ("get", "pop") or value.api == "builtins.next":
        return False
    makers = objects(value.receiver) if value.receiver and Training.FORWARD in value.roles else ()
    return not any(isinstance(each, Call) and may_give_other_form(each) for each in (value, *makers))


@remembered
def _same_reads(program: Program) -> dict[Value, list[Value]]:
    """For each `identity`, the attributes and items that spell it."""
    reads = (*program.events(Item), *program.trace.derived)
    return grouped((identity(each), each) for each in reads if isinstance(each, (Attribute, Item)))


@remembered
def _loss_functions(program: Program) -> set[Value]:
    """The functions out of sight whose results are back-propagated as they are."""
    return {
        identity(loss.callee)
        for loss in _losses(program)
        if isinstance(loss, Call) and loss.is_opaque and _is_shown_tensor(program, loss, loss)
    }


def is_tensor_tuple(value: Value) -> bool:
    """Whether it is a flat tuple that a framework made, such as the state of an LSTM."""
    match value:
        case Item(base=Call() as whole, key=Constant(value=1)):
            return _layers_have(whole, Returns.PAIRED_STATE)
        case Call():
            return Returns.SEVERAL in value.roles or _layers_have(value, Returns.SEVERAL)
    return False


def _is_first(item: Item) -> bool:
    return isinstance(item.key, Constant) and item.key.value == 0


def _may_be_paired_state(item: Item) -> bool:
    return is_nested_tuple(item.base) and not _is_first(item)


def _may_be_packed(item: Item) -> bool:
    """Whether it is the output of a recurrent layer that was given a packed sequence, and so is one."""
    is_state = isinstance(item.key, Constant) and item.key.value == 1
    return not is_state and isinstance(item.base, Call) and gives_packed(item.base)


def gives_packed(run: Call) -> bool:
    return any(
        isinstance(each, Call) and (each.api or "").startswith(_PACKING_PREFIX)
        for each in flattened(run.given[:1])
    )


def is_nested_tuple(value: Value) -> bool:
    layers = objects(value.receiver) if isinstance(value, Call) and value.receiver else ()
    return any(Returns.PAIRED_STATE in each.roles for each in layers)


def _layers_have(call: Call, role: Returns) -> bool:
    """Whether every layer that it may run has the role."""
    layers = objects(call.receiver) if call.receiver else ()
    return bool(layers) and all(role in each.roles for each in layers)


def _needs_tensor(program: Program, use: Node, value: Value) -> bool:
    """Whether `use` fails unless `value`, or what it stands for, is one tensor."""
    match use:
        case Attribute():
            return use.attribute == "shape" and value in (use.base, *options(use.base))
        case Container():
            return any(Returns.JOINED in each.roles for each in direct_uses(program, use))
        case Call() if use.roles & {Training.FORWARD, Returns.JOINED}:
            return False
        case Call(receiver=Value() as receiver) if value in (receiver, *options(receiver)):
            # Other objects have such methods too, as a distribution has `log_prob`.
            is_tensor = program.kind(receiver) is None or program.is_a(receiver, Is.TENSOR)
            return is_tensor and bool(
                use.roles & {Autograd.KEEPS_GRAPH, Autograd.DETACHES, Training.BACKWARD}
            )
        case Call(arguments=[first, *_]) if use.roles & {Autograd.KEEPS_GRAPH, Training.BACKWARD}:
            return _takes_only_tensors(program, use) and value in (first, *options(first))
    return False


def _takes_only_tensors(program: Program, call: Call) -> bool:
    """Whether its first argument cannot be a Python number, as it can in `tensor.mul(2)`."""
    if Training.BACKWARD in call.roles:
        return True
    if not program.is_a(call, Is.AUTOGRAD_TENSOR):
        return False
    return not program.is_a(call.receiver, Is.TENSOR) and call.api not in _TAKE_NUMBERS_FIRST


def is_one_number(program: Program, value: Value, depth: int = 0) -> bool:
    """Whether it certainly has a single element."""
    if value in _losses(program) or Python.LENGTH in value.roles:
        return True
    if depth > _DEEPEST:
        return False
    match value:
        case Constant():
            return True
        case Operation():
            return all(is_one_number(program, each, depth + 1) for each in value.operands)
        case Call(receiver=Value() as moved) if Python.SAME_OBJECT in value.roles:
            return is_one_number(program, moved, depth + 1)
        case Call() if Returns.ONE_NUMBER in value.roles:
            makers = objects(value.receiver) if value.receiver and value.method == "__call__" else ()
            is_set_up_plainly = all(isinstance(each, Call) and not each.given for each in makers)
            if makers and may_change_reduction(program):
                return False
            return is_set_up_plainly and len(value.given) == len(value.row.signature)
    return False


@remembered
def _losses(program: Program) -> set[Value]:
    """Without a gradient to start from, `backward` takes nothing but a single number."""
    plain = [call for call in program.calls(Training.BACKWARD) if call.receiver and not call.given]
    return {loss for call in plain if (loss := loss_of(call))}

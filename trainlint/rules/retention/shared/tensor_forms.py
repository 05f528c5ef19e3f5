"""Whether a value is one PyTorch tensor, and so has `.detach()`, and whether it has `.item()` too."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.autograd import loss_of
from trainlint.api.code import project_code, syntax
from trainlint.api.flow import (
    ARITHMETIC,
    CONTENTS,
    direct_options,
    direct_uses,
    is_alias,
    is_operation,
    options,
    uses_of,
    varies_with,
)
from trainlint.api.objects import Maker, identity, maker_of
from trainlint.api.order import guards, is_earlier, is_type_test, made_after
from trainlint.api.roles import Autograd, Is, Python, Returns, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Carried,
    Constant,
    Container,
    Guard,
    Item,
    Loop,
    Node,
    Operation,
    Slice,
    TryBody,
    Tuple,
    Value,
)
from trainlint.rules.retention.shared.result_forms import (
    is_nested_tuple,
    is_tensor_tuple,
    layers_run_by,
    may_lack_weights,
    may_return_other_form,
    returns_one_tensor,
    returns_packed,
)

_TAKE_NUMBERS_FIRST = frozenset(f"torch.{name}" for name in ("add", "as_tensor", "div", "mul", "pow", "sub"))
_IN_DISPLAYS = CONTENTS.stopping_at(lambda value: not isinstance(value, (Tuple, Container)))

# Past these depths the form counts as unknown, which bounds the cost and keeps within Python's stack.
_DEEPEST_FORMULA = 12
_LONGEST_CHAIN = 60


def is_one_tensor(program: Program, value: Value) -> bool:
    """Whether `value` is a tensor whenever it is attached, and not a tuple or dict as a model may return."""
    if is_alias(value):
        return all(is_one_tensor(program, option) for option in options(value) if not is_alias(option))
    match value:
        case Constant() | Tuple() | Container():
            return False
        case Operation():
            return value.symbol in ARITHMETIC
        case Call(api="builtins.sum" | "builtins.abs"):
            return True
        case Item(base=base) if not isinstance(value.key, Slice) and is_tensor_tuple(base):
            may_be_pair = is_nested_tuple(base) and not _is_at(value, 0)
            may_be_packed = isinstance(base, Call) and returns_packed(base) and not _is_at(value, 1)
            return not (may_be_pair or may_be_packed)
        case Item() if is_one_tensor(program, value.base):
            return True
    return returns_one_tensor(program, value) or any(
        _needs_tensor(program, use, value) or is_operation(use, *ARITHMETIC)
        for use in direct_uses(program, value)
    )


def _is_at(item: Item, position: int) -> bool:
    return isinstance(item.key, Constant) and item.key.value == position


def is_always_tensor(program: Program, value: Value, at: Node) -> bool:
    """Whether `value` is a tensor on every path to `at`. A term that is switched off is often a plain 0."""
    answers: dict[Value, bool] = {}

    def is_tensor(part: Value, depth: int) -> bool:
        if part not in answers:
            answers[part] = isinstance(part, Carried)  # it holds in later iterations if it does in the first
            answers[part] = (
                depth < _LONGEST_CHAIN
                and not may_be_replaced(part, depth + 1)
                and (_is_used_as_tensor(program, part, at) or is_made_as_tensor(part, depth + 1))
            )
        return answers[part]

    def may_be_replaced(part: Value, depth: int) -> bool:
        tests = (use for use in direct_uses(program, part) if isinstance(use, Value) and is_type_test(use))
        if not isinstance(part, Call) and any(tests):
            return True  # the program itself expects other types
        return any(
            _is_past(at, since)
            and not (is_tensor(other, depth) or _is_used_as_tensor(program, part, at, since))
            for since, other in _fallbacks(program).get(part, ())
        )

    def is_made_as_tensor(part: Value, depth: int) -> bool:
        if alternatives := direct_options(part):
            return all(is_tensor(alternative, depth) for alternative in alternatives)
        match part:
            case Operation():
                return part.symbol in ARITHMETIC and any(is_tensor(term, depth) for term in part.operands)
            case Item(base=base) if is_tensor_tuple(base):
                return is_one_tensor(program, part) and (_is_at(part, 0) or not may_lack_weights(base))
            case Item(base=inner) | Call(api="builtins.abs", arguments=[inner]):
                return is_tensor(inner, depth)
            case Call(api="builtins.sum", arguments=[Container(is_exact=True) as terms]):
                return any(is_tensor(term, depth) for term in terms.contents)
            case Call() if identity(part.callee) in _unknown_loss_functions(program):
                return True
        return returns_one_tensor(program, part)

    return is_tensor(value, 0)


@remembered
def _fallbacks(program: Program) -> dict[Value, list[tuple[Node, Value]]]:
    """What may come in place of a value though the trace does not say so, and after which loop or call.

    A loop may make no iteration, a dict may lack the key in `terms.get("kl")`, and `next` may find nothing.
    """
    found: list[tuple[Value, tuple[Node, Value]]] = [
        (variable.following, (loop, variable.initial))
        for loop in program.events(Loop)
        for variable in loop.carried
        if variable.following and isinstance(variable.initial, Constant)
    ]
    for call in filter(_is_lookup, program.events(Call)):
        if call.result and len(call.arguments) == 2:
            found.append((call.result, (call, call.arguments[1])))
        elif call.result and call.method == "get" and call.function is None:
            found.append((call.result, (call, Constant(None))))
    return grouped(found)


def _is_lookup(call: Call) -> bool:
    return call.method in ("get", "pop") or call.api == "builtins.next"


def _is_past(node: Node, event: Node) -> bool:
    return made_after(node, event) if isinstance(event, Loop) else not is_earlier(node, event)


def _is_used_as_tensor(program: Program, value: Value, at: Node, since: Node | None = None) -> bool:
    """Whether, whenever `at` runs, some code past `since` would fail unless `value` is a tensor."""
    conditions = {(guard.test, guard.holds) for guard in guards(at)}
    is_fixed = isinstance(value, (Call, Attribute, Item)) and not is_alias(value)

    def may_skip(context: Node, use: Node) -> bool:
        if not isinstance(context, Guard):
            return isinstance(context, TryBody) and not at.is_inside(context)
        if (context.test, context.holds) in conditions:
            return False
        # The setting that guards a use, as in `if args.aux:`, may be what makes this part of a result.
        if Training.BACKWARD not in use.roles and not _is_whole_result(value):
            return True
        # What one call returns does not depend on a setting such as `if training:`, but may on the batch.
        return not (is_fixed and value.loops) or varies_with(program, context.test, value.loops[-1]).always

    reads = _reads_by_identity(program).get(identity(value), [value]) if is_fixed else [value]
    return any(
        (since is None or _is_past(use, since))
        and _needs_tensor(program, use, read)
        and not any(may_skip(context, use) for context in use.chain())
        for read in reads
        for use in uses_of(program, [read], _IN_DISPLAYS)
    )


def _is_whole_result(value: Value) -> bool:
    if not isinstance(value, Call) or _is_lookup(value):
        return False
    layers = layers_run_by(value) if Training.FORWARD in value.roles else ()
    return not any(isinstance(call, Call) and may_return_other_form(call) for call in (value, *layers))


@remembered
def _reads_by_identity(program: Program) -> dict[Value, list[Value]]:
    """Each `outputs.loss` in the code is a value of its own. This groups those that are the same object."""
    reads = (*program.events(Item), *program.trace.derived)
    return grouped((identity(read), read) for read in reads if isinstance(read, (Attribute, Item)))


def _needs_tensor(program: Program, use: Node, value: Value) -> bool:
    """Whether `use` fails unless `value`, or what it stands for, is one tensor."""
    match use:
        case Attribute():
            return use.attribute == "shape" and value in (use.base, *options(use.base))
        case Container():
            return any(Returns.JOINED in taker.roles for taker in direct_uses(program, use))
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
    """Whether the first argument of `call` cannot be a Python number, as it can in `tensor.mul(2)`."""
    return Training.BACKWARD in call.roles or (
        program.is_a(call, Is.AUTOGRAD_TENSOR)
        and not program.is_a(call.receiver, Is.TENSOR)
        and call.api not in _TAKE_NUMBERS_FIRST
    )


def is_one_number(program: Program, value: Value, depth: int = 0) -> bool:
    """Whether `value` certainly has a single element."""
    if value in _scalar_losses(program) or Python.LENGTH in value.roles:
        return True
    if depth > _DEEPEST_FORMULA:
        return False
    match value:
        case Constant():
            return True
        case Operation():
            return all(is_one_number(program, operand, depth + 1) for operand in value.operands)
        case Call(receiver=Value() as moved) if Python.SAME_OBJECT in value.roles:
            return is_one_number(program, moved, depth + 1)
        case Call() if Returns.ONE_NUMBER in value.roles:
            modules = layers_run_by(value) if value.method == "__call__" else ()
            if modules and _may_change_reduction(program):
                return False
            has_defaults = all(isinstance(module, Call) and not module.given for module in modules)
            return has_defaults and len(value.given) == len(value.row.signature)
    return False


@remembered
def _may_change_reduction(program: Program) -> bool:
    """Whether any code may do `criterion.reduction = "none"`, or the same by `setattr`."""
    return any(read.name == "reduction" for read in project_code(program, syntax.Attribute)) or any(
        text.value == "reduction" for text in project_code(program, syntax.Constant)
    )


@remembered
def _scalar_losses(program: Program) -> set[Value]:
    """Without a gradient to start from, `backward` takes nothing but a single number."""
    plain = [call for call in program.calls(Training.BACKWARD) if call.receiver and not call.given]
    return {loss for call in plain if (loss := loss_of(call))}


@remembered
def _unknown_loss_functions(program: Program) -> set[Value]:
    """The unknown functions whose results are back-propagated as they are, and so are tensors."""
    return {
        identity(loss.callee)
        for loss in _scalar_losses(program)
        if isinstance(loss, Call) and maker_of(loss) in Maker.UNKNOWN_CODE
        if _is_used_as_tensor(program, loss, loss)
    }

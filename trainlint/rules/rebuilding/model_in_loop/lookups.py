"""Code that finds things by name or in a collection. Clearing empties those, and restarts automatic names."""

import re
from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.flow import (
    ANYTHING,
    formats_or_prints,
    is_operation,
    is_string_literal,
    options,
    reached_by,
    users_of,
    uses_of,
)
from trainlint.api.graphs import RUN_ROLES
from trainlint.api.libraries import SAVER_CLASS, last_name, words
from trainlint.api.objects import with_contents
from trainlint.api.roles import Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Constant,
    Container,
    Item,
    Loop,
    Node,
    Operation,
    Unknown,
    Value,
)

# Functions and methods, by their last name, whose outcome depends on all that a graph or a checkpoint holds.
_READ_WHOLE_GRAPH = words("""all_variables as_graph_def as_graph_element assign_from_checkpoint
    assign_from_checkpoint_fn CheckpointReader convert_variables_to_constants get_collection
    get_collection_ref get_losses get_model_variables get_operation_by_name get_operations
    get_regularization_loss get_regularization_losses get_tensor_by_name get_total_loss
    get_variable_scope get_variables get_variables_by_name get_variables_to_restore global_variables
    import_graph_def import_meta_graph init_from_checkpoint list_variables load_checkpoint load_variable
    local_variables make_template model_variables moving_average_variables NewCheckpointReader
    print_tensors_in_checkpoint_file restore reuse_variables trainable_variables warm_start""")
_SHARING_KEYWORDS = ("reuse", "_reuse", "by_name")  # unless false, they find weights by their names
_KEYED_KEYWORDS = ("feed_dict", "loss", "loss_weights", "metrics", "x", "y")  # they may take a dict of names
_NAME_ATTRIBUTES = words("input_names metrics_names name output_names")
_NUMBERED_NAME = r"_\d|:\d"  # as in `dense_5`, `val_auc_1` and `Mean:0`
_UNTIL_SHOWN = ANYTHING.stopping_at(formats_or_prints)


def depends_on_names_or_collections(program: Program, model: Value, loop: Loop) -> bool:
    """Whether the program may look for something that is gone, or has another name, once `loop` clears."""
    calls = [call for call in program.events(Call) if not call.function]
    if any(_shares_weights(call) or _reads_whole_graph(call, loop) for call in calls):
        return True
    names = [*(name for call in calls for name in _names_given(call)), *_log_keys(program, calls)]
    return not all(map(_stays_the_same, names)) or _works_with_names(program, model)


def _shares_weights(call: Call) -> bool:
    if call.api == "tensorflow.variable_scope" and (call.spread or len(call.arguments) > 1):
        return True  # it may get `reuse` by position
    switches = (call.keywords[name] for name in _SHARING_KEYWORDS if name in call.keywords)
    return not all(isinstance(switch, Constant) and not switch.value for switch in switches)


def _reads_whole_graph(call: Call, loop: Loop) -> bool:
    return not call.is_inside(loop) if call.api == SAVER_CLASS else last_name(call) in _READ_WHOLE_GRAPH


def _names_given(call: Call) -> Iterator[Value]:
    """The arguments, and the keys in them, by which `call` picks a layer, a tensor or a metric."""
    if "monitor" in call.keywords:
        yield call.keywords["monitor"]
    if call.method == "get_layer":
        yield from (argument for argument in call.given if argument is not call.keywords.get("index"))
    if not call.roles.isdisjoint({*RUN_ROLES, Training.USES_OPTIMIZER}):
        keyed = [call.keywords[name] for name in _KEYED_KEYWORDS if name in call.keywords]
        for argument in with_contents([*call.arguments, *keyed]):
            keys = argument.loose_keys if isinstance(argument, Container) else []
            yield from filter(_is_string, [argument, *keys])


def _is_string(value: Value) -> bool:
    if is_operation(value, "+", "%"):
        return any(map(_is_string, value.operands))
    is_formatted = formats_or_prints(value) or (isinstance(value, Call) and value.method == "format")
    return is_formatted or is_string_literal(value)


def _log_keys(program: Program, calls: list[Call]) -> Iterator[Value]:
    """The keys that are looked up in Keras's logs, such as `"val_auc"` in `history.history["val_auc"]`."""
    logs: list[Value] = [
        call for call in calls if Training.FITS in call.roles or "return_dict" in call.keywords
    ]
    indexed = [*(item.base for item in program.events(Item)), *(call.receiver for call in calls)]
    logs += (option for value in indexed if value for option in options(value) if _holds_logs(option))
    until_one_entry = _UNTIL_SHOWN.stopping_at(lambda value: is_string_literal(_key_of(value)))
    with_same_keys = reached_by(program, logs, until_one_entry)
    return filter(None, (_key_of(user) for value in with_same_keys for user in users_of(program, value)))


def _holds_logs(value: Value) -> bool:
    """`model.history`, or the parameter that `keras.callbacks.Callback` declares as `logs`."""
    if isinstance(value, Attribute):
        return value.attribute == "history"
    return isinstance(value, Unknown) and value.name == "logs"


def _key_of(node: Node) -> Value | None:
    if isinstance(node, Call) and node.method in ("get", "pop") and node.arguments:
        return node.arguments[0]
    return node.key if isinstance(node, Item) else None


def _stays_the_same(name: Value) -> bool:
    """Whether `name` is a position, or a literal without the number that tells automatic names apart."""
    return all(
        isinstance(option, Constant) and not re.search(_NUMBERED_NAME, str(option.value))
        for option in options(name)
    )


def _works_with_names(program: Program, model: Value) -> bool:
    """Whether the name of a part of `model` is read, other than to be shown."""
    parts = reached_by(program, [model], _UNTIL_SHOWN)
    names = [part for part in parts if isinstance(part, Attribute) and part.attribute in _NAME_ATTRIBUTES]
    return any(
        isinstance(user, (Call, Item, Operation, Container)) and not formats_or_prints(user)
        for user in uses_of(program, names, _UNTIL_SHOWN)
    )

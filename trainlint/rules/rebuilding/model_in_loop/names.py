"""Code that finds things by name or in a collection. Clearing empties those, and restarts automatic names."""

import re
from collections.abc import Iterator

from trainlint.facts.api_names import SAVER_CLASS, words
from trainlint.facts.flow.dataflow import is_text, uses
from trainlint.facts.graph_mode.graphs import RUN_ROLES
from trainlint.facts.objects.aliases import with_contents
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Graph, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.values import Attribute, Call, Constant, Container, Item, Operation, Unknown, Value
from trainlint.rules.rebuilding.model_in_loop.trials import Trial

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
_VARIABLE_SCOPE = "tensorflow.variable_scope"  # it takes `reuse` by position too
_LAYER_LOOKUP = "get_layer"
# Parameters that take a name, and those that may take a dict whose keys are names.
_NAME_KEYWORDS = ("monitor",)
_KEYED_KEYWORDS = ("feed_dict", "loss", "loss_weights", "metrics", "x", "y")
_NAME_ATTRIBUTES = frozenset({"input_names", "metrics_names", "name", "output_names"})
_RETURNS_LOGS = "return_dict"  # makes `evaluate` and the like give their results by name
_HISTORY = "history"  # the attribute by which a model or a callback keeps its logs
_CALLBACK_LOGS = "logs"  # the parameter of a callback's methods
_NUMBERED_NAME = r"_\d|:\d"  # as in `dense_5`, `val_auc_1` and `Mean:0`


def depends_on_earlier_passes(program: Program, trial: Trial) -> bool:
    """Whether the program may look for something that is gone, or has another name, once passes clear."""
    calls = [call for call in program.events(Call) if not call.function]
    if any(_shares_weights(call) or _reads_whole_graph(call, trial.loop) for call in calls):
        return True
    names = [*(name for call in calls for name in _names_given(call)), *_log_keys(program, calls)]
    return not all(map(_stays_the_same, names)) or _works_with_names(program, trial)


def _shares_weights(call: Call) -> bool:
    if call.api == _VARIABLE_SCOPE and (call.spread or len(call.arguments) > 1):
        return True
    switches = (call.keywords[name] for name in _SHARING_KEYWORDS if name in call.keywords)
    return not all(isinstance(each, Constant) and not each.value for each in switches)


def _reads_whole_graph(call: Call, loop: Loop) -> bool:
    if call.api == SAVER_CLASS:
        return not call.is_inside(loop)
    return (call.method or (call.api or "").rpartition(".")[2]) in _READ_WHOLE_GRAPH


def _names_given(call: Call) -> Iterator[Value]:
    """The arguments, and the keys in them, by which a call picks a layer, a tensor or a metric."""
    yield from (call.keywords[name] for name in _NAME_KEYWORDS if name in call.keywords)
    if call.method == _LAYER_LOOKUP:
        yield from (each for each in call.given if each is not call.keywords.get("index"))
    if not call.roles.isdisjoint({*RUN_ROLES, Graph.RUNS_IF_GRAPH_MODE, Training.USES_OPTIMIZER}):
        keyed = [call.keywords[name] for name in _KEYED_KEYWORDS if name in call.keywords]
        for each in with_contents([*call.arguments, *keyed]):
            keys = each.loose_keys if isinstance(each, Container) else []
            yield from filter(_is_string, [each, *keys])


def _is_string(value: Value) -> bool:
    if isinstance(value, Operation) and value.symbol in ("+", "%"):
        return any(map(_is_string, value.operands))
    is_formatted = is_text(value) or (isinstance(value, Call) and value.method == "format")
    return is_formatted or (isinstance(value, Constant) and isinstance(value.value, str))


def _log_keys(program: Program, calls: list[Call]) -> Iterator[Value]:
    """The keys that are looked up in histories and logs, or in what is made from a whole one."""
    logs: list[Value] = [
        call for call in calls if Training.FITS in call.roles or _RETURNS_LOGS in call.keywords
    ]
    holders = (each.base for each in program.events(Item))
    logs += {
        each
        for holder in filter(None, (*holders, *(call.receiver for call in calls)))
        for each in options(holder)
        if (isinstance(each, Unknown) and each.name == _CALLBACK_LOGS)
        or (isinstance(each, Attribute) and each.attribute == _HISTORY)
    }
    for log in logs:
        yield from filter(None, map(_key_of, uses(program, log, _keeps_keys)))


def _key_of(node: Node) -> Value | None:
    if isinstance(node, Call) and node.method in ("get", "pop") and node.arguments:
        return node.arguments[0]
    return node.key if isinstance(node, Item) else None


def _keeps_keys(node: Node) -> bool:
    key = _key_of(node)
    return not (is_text(node) or (isinstance(key, Constant) and isinstance(key.value, str)))


def _stays_the_same(name: Value) -> bool:
    """Whether it is a position, or a literal without the number that tells automatic names apart."""
    return all(
        isinstance(each, Constant) and not re.search(_NUMBERED_NAME, str(each.value))
        for each in options(name)
    )


def _works_with_names(program: Program, trial: Trial) -> bool:
    """Whether the name of a part of the model is read, other than to be shown."""
    parts = uses(program, trial.model, lambda each: not is_text(each))
    names = (each for each in parts if isinstance(each, Attribute))
    return any(
        isinstance(user, (Call, Item, Operation, Container)) and not is_text(user)
        for name in names
        if name.attribute in _NAME_ATTRIBUTES
        for user in uses(program, name, lambda each: not is_text(each))
    )

"""TensorFlow's graph mode, and functions that are traced or compiled."""

from trainlint.facts.graph_mode.graphs import (
    RUN_ROLES,
    adds_nodes,
    builds_in_default_graph,
    differentiates,
    fetched_by,
    graph_runs,
    is_also_eager,
    is_graph_handle,
    is_graph_mode,
    is_symbolic,
    runs_fetching,
    until_run,
)
from trainlint.facts.graph_mode.repeated_runs import BUILT_FROM, repeated_run, starts_new_graph
from trainlint.facts.graph_mode.unknown_code import may_use_tensorflow, supplies_training_data
from trainlint.facts.tracing import (
    calls_through,
    compiles_by_mode,
    drops_changes_in_place,
    executing_loops,
    function_in,
    function_name,
    is_traced,
    returned_from,
    tracing_may_be_off,
)

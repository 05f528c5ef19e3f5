"""What happens before, after or between events, how often, and inside which calls, loops and conditions."""

from trainlint.facts.call_stack import (
    frames_around,
    frames_between,
    is_in_constructor,
    is_in_generator,
    is_in_method_of,
    running_function,
    self_of,
    sets_local,
    sets_outer_variable,
    share_a_function,
    site_in,
)
from trainlint.facts.loops import (
    has_few_iterations,
    innermost_loop,
    is_counting_loop,
    iterated,
    iterates_over_items,
    iteration_count,
    range_bounds,
)
from trainlint.facts.order.agreement import are_alternatives, are_exclusive, can_run, follows_from, truth_at
from trainlint.facts.order.guards import (
    Outcome,
    all_scopes,
    asks_for_tensor,
    conditions,
    guards,
    is_type_test,
    outcomes,
    scopes,
    scopes_opened_by,
)
from trainlint.facts.order.paths import (
    ControlPath,
    can_span_iterations,
    happens_after,
    happens_before,
    happens_between,
    path_to_next,
    runs_with,
    separating_generator,
)
from trainlint.facts.order.positions import (
    called_context,
    earliest_after,
    events_after,
    events_before,
    events_between,
    events_in,
    first_of,
    in_order,
    in_order_of,
    is_earlier,
    is_later,
    last_of,
    latest_before,
    lies_between,
    made_after,
    made_before,
    made_since,
    positioned_at,
    those_between,
)
from trainlint.facts.order.repetition import exits_from, repeating_loops, repeats_in, runs_every_iteration
from trainlint.facts.order.states import is_in_state

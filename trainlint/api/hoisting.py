"""Whether what a loop builds could be built once."""

from trainlint.facts.hoisting.in_place import (
    changed_objects,
    changes_in_place,
    container_changes,
    events_during,
    with_viewed,
)
from trainlint.facts.hoisting.inert_calls import events_in_call, is_inert, only_builds_or_reads
from trainlint.facts.hoisting.rebinding import (
    first_run,
    locals_of,
    outer_variables,
    rebound_after,
    variables_set,
    written_name,
)
from trainlint.facts.hoisting.variation import any_may_vary, ingredients, older_data

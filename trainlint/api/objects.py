"""Which object a value is, what it holds, and what unknown code can do to it."""

from trainlint.facts.objects.aliases import (
    applications,
    by_receiver,
    calls_on,
    contents_of,
    flattened,
    iterated,
    may_be_same,
    member_of,
    objects,
    objects_in,
    row_of,
    unpacked,
    whole_of,
    with_contents,
    wrappers_around,
    writes_to,
)
from trainlint.facts.objects.changes import changed_by_unknown_code, known_changes
from trainlint.facts.objects.escapes import (
    is_returned_to_unknown_caller,
    is_shared,
    is_shared_with_library,
    unknown_calls_given,
)
from trainlint.facts.objects.makers import Maker, made_by, maker_of, source_made_by
from trainlint.facts.objects.parts import all_layers, appends_to, held_by, layers_in, taken_from
from trainlint.facts.objects.relations import overlap, same_object
from trainlint.facts.objects.unknown_code import (
    happens_in_unknown_code,
    is_hooked,
    unknown_calls,
    unknown_iterators,
)
from trainlint.interpreter.alternatives import identity

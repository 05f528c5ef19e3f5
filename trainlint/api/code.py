"""The code as it is written, including what the trace does not run."""

from trainlint import syntax
from trainlint.facts.blocks import (
    calls_by_site,
    constant_parts_them,
    is_whole_statement,
    runs_of,
    runs_with_its_statement,
    statements_after,
)
from trainlint.facts.expressions import (
    argument_syntax,
    is_plain_reference,
    means_the_same,
    operand_code,
    written_arguments,
)
from trainlint.facts.source_code import (
    children,
    code_at,
    dotted_names,
    is_read_in,
    last_row,
    may_hold_comment,
    mentioned_names,
    names_in,
    parts_of,
    place_of,
    project_code,
    receiver_place,
    skipped_calls,
    walk,
)
from trainlint.facts.variables import FileVariables, variables_in
from trainlint.syntax import Syntax

"""Helpers that read and build LibCST nodes, for codemods."""

from trainlint.autofix.nodes.arguments import find_argument, joined_gap, keyword_argument, without_argument
from trainlint.autofix.nodes.brackets import bare
from trainlint.autofix.nodes.outline import Outline
from trainlint.autofix.nodes.templates import expression_from, lines_from
from trainlint.syntax.bindings import (
    Definition,
    assigned_name,
    bindings,
    bound_names,
    by_name,
    free_reads,
    mutations,
    read_names,
    targets,
)
from trainlint.syntax.walking import (
    KEYWORD_CONSTANTS,
    Comprehension,
    Line,
    Literal,
    Statement,
    children,
    comments_in,
    contains,
    indented,
    index_of,
    is_constant_item,
    is_text,
    shape,
    statements_in,
    walk,
)

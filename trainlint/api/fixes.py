"""Codemods, and the drafts that they write to. See `docs/adding-a-fix.md`."""

from trainlint.autofix.codemods import (
    AddDecorator,
    Combined,
    FirstOf,
    InsertStatement,
    MoveStatement,
    ReplaceExpression,
    ReplaceStatement,
    SetKeyword,
    Transform,
    WrapInScope,
)
from trainlint.autofix.drafts.caches import declare_cache, takes_attributes
from trainlint.autofix.drafts.file import FileDraft
from trainlint.autofix.drafts.lines import without_trailing_spaces
from trainlint.autofix.errors import Unfixable, expect, require
from trainlint.autofix.planning import Codemod, Draft

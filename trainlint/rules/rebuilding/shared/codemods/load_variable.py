"""Set a variable without building an assignment."""

from dataclasses import dataclass

import libcst as cst

from trainlint.api import Place, Span
from trainlint.api.cst import Outline, Statement, assigned_name, comments_in
from trainlint.api.fixes import Codemod, Draft, require


@dataclass(frozen=True, kw_only=True)
class LoadVariable(Codemod):
    """Turn `session.run(variable.assign(value))` into `variable.load(value, session)`."""

    run: Place
    assignment: Span
    variable: Span
    value: Span
    session: Span | None

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.run)
        run, assignment = file.outline.call(self.run.span), file.outline.call(self.assignment)
        require(not comments_in(file.copy(run), file.copy(assignment)), "a comment would be lost")
        if run not in file.outline.parents(assignment):
            file.rewrite(_naming(file.outline, assignment, run), lambda lines: comments_in(*lines))
        parts = [Place(self.run.path, span) for span in (self.variable, self.value, self.session) if span]
        template = "{0}.load({1}, {2})" if self.session else "{0}.load({1})"
        file.replace(run, file.expression(template, parts, at=run))


def _naming(outline: Outline, assignment: cst.Call, run: cst.Call) -> Statement:
    """The statement right before `run` that names `assignment` for that run alone."""
    naming = outline.statement(assignment)
    require(outline.parent(assignment) is naming, "the assignment is part of something else")
    following = outline.block(naming)[outline.position(naming) + 1 :][:1]
    require(outline.statement(run) in following, "something may change in between")
    reads = outline.reads(assigned_name(naming) or "", outline.scope(run))
    require(len(reads) == 1 and run in outline.parents(reads[0]), "the assignment is used elsewhere")
    return naming

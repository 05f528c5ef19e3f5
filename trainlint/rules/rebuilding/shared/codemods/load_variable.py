"""Set a variable without building an assignment."""

import ast
from dataclasses import dataclass

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Codemod, Draft
from trainlint.autofix.toolkit.templates import fill
from trainlint.autofix.toolkit.tree import Tree
from trainlint.autofix.toolkit.variables import free_reads
from trainlint.findings import Place, Span


@dataclass(frozen=True, kw_only=True)
class LoadVariable(Codemod):
    """Turn a run of nothing but a new assignment into a call of the variable's `load`."""

    run: Place
    assignment: Span
    variable: Span
    value: Span
    session: Span | None

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.run)
        run = editor.tree.call(self.run.span)
        assignment = editor.tree.call(self.assignment)
        require(
            all("#" not in editor.tree.text(each) for each in (run, assignment)), "a comment would be lost"
        )
        if run not in editor.tree.parents(assignment):
            editor.replace_lines(_naming(editor.tree, assignment, run), "")
        parts = [Place(self.run.path, span) for span in (self.variable, self.value, self.session) if span]
        template = "{0}.load({1}, {2})" if self.session else "{0}.load({1})"
        editor.replace(run, fill(editor, template, parts, at=run))


def _naming(tree: Tree, assignment: ast.Call, run: ast.Call) -> ast.stmt:
    """The statement right before the run that names the assignment for it alone."""
    naming, running = tree.statement(assignment), tree.statement(run)
    match naming:
        case ast.Assign(targets=[ast.Name(id=name)]) if naming.value is assignment:
            block = tree.block(naming)
            require(running in block[block.index(naming) + 1 :][:1], "something may change in between")
            reads = [each for each in free_reads(tree.function(run) or tree.module) if each.id == name]
            require(len(reads) == 1 and run in tree.parents(reads[0]), "the assignment is used elsewhere")
            return naming
    raise Unfixable("the assignment has no name of its own")

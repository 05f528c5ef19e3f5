"""Set a variable without building an assignment."""

import ast

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.reuse import LoadVariable
from trainlint.autofix.toolkit.templates import fill
from trainlint.autofix.toolkit.tree import Tree
from trainlint.autofix.toolkit.variables import free_reads
from trainlint.findings import Place


@codemod(LoadVariable)
def load_variable(remedy: LoadVariable, draft: Draft) -> None:
    editor = draft.editor(remedy.run)
    run = editor.tree.call(remedy.run.span)
    assignment = editor.tree.call(remedy.assignment)
    require(all("#" not in editor.tree.text(each) for each in (run, assignment)), "a comment would be lost")
    if run not in editor.tree.parents(assignment):
        editor.replace_lines(_naming(editor.tree, assignment, run), "")
    parts = [Place(remedy.run.path, span) for span in (remedy.variable, remedy.value, remedy.session) if span]
    template = "{0}.load({1}, {2})" if remedy.session else "{0}.load({1})"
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

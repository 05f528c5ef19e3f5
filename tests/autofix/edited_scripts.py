"""A script that tests apply codemods to directly, with no rule and no analysis."""

from trainlint.autofix.drafts.file import FileDraft
from trainlint.findings import Place
from trainlint.sources import read_source
from trainlint.sources.rewriting import rewrite
from trainlint.syntax.trees import tree_of

SAFE = {"safe": True, "message": "Mend it"}


class Script:
    def __init__(self, text):
        self.data = text.encode()
        self.source = read_source("a.py", self.data)
        self.file = FileDraft(tree_of(self.source))

    def place(self, code):
        """Where `code` is written last."""
        start = self.source.text.rindex(code)
        return Place(self.source.path, self.source.span(start, start + len(code)))

    def expression(self, code):
        return self.file.outline.expression(self.place(code).span)

    def statement(self, code):
        """The innermost statement around the expression or header `code`."""
        return self.file.outline.statement(self.place(code).span)

    def edited(self):
        """The text after the changes made to `file`."""
        return rewrite(self.source, self.data, self.file.edits()).decode()

    def fixed(self, codemod):
        """The text after `codemod`, or None if that declines."""
        fix = codemod.plan(lambda path: self.source)
        return fix and rewrite(self.source, self.data, fix.edits).decode()

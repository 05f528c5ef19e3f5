"""Apply suppression comments, and report those that silence nothing."""

from collections.abc import Iterator

from trainlint.findings import Finding, Place
from trainlint.rules.meta import unused_suppression
from trainlint.workflow.comments import Directive, read_directives
from trainlint.workflow.contents import Contents


class Suppressions:
    """The suppression comments of a project, and which of them have been used."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._directives: dict[str, list[Directive]] = {}
        self._used: set[tuple[str, Directive]] = set()

    def silence(self, finding: Finding) -> bool:
        """Whether a comment silences the finding. Every comment that does so counts as used."""
        silencing = {
            (place.path, directive)
            for place in finding.places
            for directive in self._in(place.path)
            if finding.code in directive.codes and self._covers(directive, place, finding)
        }
        self._used |= silencing
        return bool(silencing)

    def unused(self, path: str, selected: frozenset[str]) -> Iterator[Finding]:
        """Findings for the unused comments in `path`. Call `silence` on all findings first."""
        for directive in self._in(path):
            judged = directive.codes <= selected and unused_suppression.CODE not in directive.codes
            if judged and (path, directive) not in self._used:
                place = Place(path, directive.span)
                if directive.mistake:
                    message = f"This suppression silences nothing. {directive.mistake}"
                    remedy = "Name a rule, as in `# trainlint: ignore[TL101]`, or remove the comment."
                else:
                    message = (
                        f"The suppression of `{directive.word}` silences nothing, and would hide a new fault."
                    )
                    remedy = "Remove it, or move it to a statement of the finding that it was meant for."
                yield Finding(unused_suppression.CODE, place, message, remedy)

    def _covers(self, directive: Directive, place: Place, finding: Finding) -> bool:
        if directive.whole_file:
            return place.path == finding.place.path
        source, row = self._contents.source(place.path), directive.span[0]
        if source.export and source.lines[row - 1].startswith("#"):
            # nbconvert writes a timed cell on one line, and a comment after it is about all of that.
            origins = source.export.origins
            is_last = row == len(origins) or origins[row].row != origins[row - 1].row
            if is_last and origins[row - 1].row == origins[place.span[0] - 1].row:
                return True
        return row in self._contents.statement(place).rows

    def _in(self, path: str) -> list[Directive]:
        if path not in self._directives:
            self._directives[path] = list(read_directives(self._contents.source(path)))
        return self._directives[path]

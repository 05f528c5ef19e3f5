"""One reader per format. Each turns a source into a `Listing`."""

from collections.abc import Callable

from trainlint.dependencies.formats import Format
from trainlint.dependencies.listing import Listing
from trainlint.dependencies.readers.documents import BrokenDocument
from trainlint.dependencies.readers.locks import read_pipfile_lock, read_toml_lock
from trainlint.dependencies.readers.pyproject import read_pyproject
from trainlint.dependencies.readers.requirements import read_requirements
from trainlint.sources import Problem, Source
from trainlint.sources.error_hints import with_likely_cause


def _read_conda(source: Source) -> Listing:
    from trainlint.dependencies.readers.conda import read_environment  # few projects need to import YAML

    return read_environment(source)


_READERS: dict[Format, Callable[[Source], Listing]] = {
    Format.REQUIREMENTS: read_requirements,
    Format.PYPROJECT: read_pyproject,
    Format.TOML_LOCK: read_toml_lock,
    Format.PIPFILE_LOCK: read_pipfile_lock,
    Format.CONDA: _read_conda,
}


def read_listing(source: Source, file_format: Format) -> Listing:
    """Parse `source` as `file_format`. Bad input gives a listing with problems, never an exception."""
    if source.problems:
        return Listing(problems=list(source.problems))
    try:
        listing = _READERS[file_format](source)
    except BrokenDocument as error:
        row = min(error.row, len(source.lines))
        listing = Listing(problems=[Problem((row, 0, row, 0), error.message)])
    except RecursionError:
        return Listing(problems=[Problem((1, 0, 1, 0), "The file is nested too deeply")])
    if listing.problems:  # an installer stops at the first
        first = min(listing.problems, key=lambda problem: problem.span)
        listing.problems = [Problem(first.span, with_likely_cause(first.message, source.text, first.span[0]))]
    return listing

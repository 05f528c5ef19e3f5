from textwrap import dedent

import pytest

from trainlint.engine import analyse
from trainlint.engine.request import Request


@pytest.fixture
def request_for(tmp_path):
    def make(files, *codes):
        overlays = {path: dedent(text).encode() for path, text in files.items()}
        return Request(tmp_path, tuple(sorted(files)), frozenset(files), frozenset(codes), overlays=overlays)

    return make


@pytest.fixture
def codes_in(request_for):
    """The codes of the findings that the rules `codes` have on `files`, a dict from paths to text."""

    def check(files, *codes):
        outcome = analyse(request_for(files, *codes))
        assert not outcome.errors
        return [ways[0].code for ways in outcome.faults]

    return check

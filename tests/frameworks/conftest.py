import re
from pathlib import Path

import harness
import pytest


@pytest.hookimpl(tryfirst=True)  # before `-m` and `-k` select
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.framework)
            # `-k TL101` selects the files whose docstring names that rule.
            item.extra_keyword_matches.update(re.findall(r"TL\d{3}", item.module.__doc__ or ""))


def pytest_sessionfinish():
    harness.stop_servers()

"""The two programs on a rule's page, for the tests that lint them and those that run them."""

import re
import textwrap

from trainlint.registry import all_rules
from trainlint.report.explanation import sections

_CODE = re.compile(r"^ {4}.*\n(?: {4}.*\n|\n)*", re.MULTILINE)
_FILE_HEADER = re.compile(r"^# ([\w./-]+\.(?:py|txt|toml|lock|ya?ml))\n", re.MULTILINE)


def documented(code):
    """A rule's "Example" and its "Use instead".

    Each is text, or a dict of texts by file name if it starts with a line such as `# train.py`.
    """
    page = sections(all_rules()[code])
    return _program(page["Example"]), _program(page["Use instead"])


def _program(section):
    block = _CODE.search(section + "\n")
    assert block, f"no indented code in {section!r}"
    text = textwrap.dedent(block[0]).strip() + "\n"
    before, *named = _FILE_HEADER.split(text)
    return text if before else dict(zip(named[::2], named[1::2], strict=True))

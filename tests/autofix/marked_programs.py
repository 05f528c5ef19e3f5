"""Programs that show their own fix: added lines end in `# new`, and removed ones in `# old`."""

import textwrap

from fix_outcomes import fixed


def versions(marked):
    """The program before and after its fix."""
    lines = marked.splitlines()
    return [
        "".join(line.removesuffix(own) + "\n" for line in lines if not line.endswith(other))
        for own, other in (("  # old", "  # new"), ("  # new", "  # old"))
    ]


def assert_fix(project, run, code, set_up, body, safety):
    """A finding has a fix of this safety, or with `None` no fix, and just the marked lines change."""
    before, after = versions(set_up + textwrap.dedent(body))
    outcome = fixed(project, run, before, code)
    assert outcome.after == after, outcome.after
    assert safety in outcome.safety, outcome.safety

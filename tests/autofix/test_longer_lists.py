"""Whether the readers of a list that a loop fills would take a longer one."""

import pytest

from tests.facts.followed import follow
from trainlint.interpreter.contexts import Loop
from trainlint.rules.training.patience_never_reset.later_epochs import takes_more_entries

START = """import acme, numpy as np, matplotlib.pyplot as plt
losses = []
for epoch in range(acme.epochs()):
    losses.append(acme.train())
"""


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("print(np.mean(losses), losses.index(min(losses)))", True),
        ("plt.plot(range(len(losses)), losses)", True),
        ("plt.plot(range(10), losses)", False),
        ("np.array(losses).reshape(2, 5)", False),
        ("np.array(losses) - acme.baseline()", False),
        ("first, second = losses", False),
        ("acme.report(losses)", False),
    ],
)
def test_takes_more_entries(reader, expected):
    program = follow(START + reader)
    assert takes_more_entries(program, program.events(Loop)[0]) is expected

"""What may differ between the iterations of a loop, as a fix that builds something once must see it."""

import pytest
from followed import call, follow

from trainlint.facts.hoisting.inert_calls import is_inert
from trainlint.facts.hoisting.rebinding import rebound_after
from trainlint.facts.hoisting.variation import any_may_vary, ingredients

BUILDS = """\
import numpy as np
import tensorflow as tf
import library

table = np.zeros((2, 2))
x = tf.placeholder(tf.float32)
for step in range(99):
    tf.add(x, {operand})
    {afterwards}
"""


@pytest.mark.parametrize(
    ("operand", "afterwards", "expected"),
    [
        ("table", "print(table)", False),
        ("step", "", True),
        ("1.0 if step % 2 else 2.0", "", True),
        ("library.rate()", "", True),
        ("table", "table.T[0] = 1", True),
        ("table[0]", "np.copyto(table, 1)", True),
        ("table", "done = library.update(table)", True),
        ("x", "library.show(x)", False),
    ],
)
def test_an_op_varies_with_all_that_it_copies(operand, afterwards, expected):
    program = follow(BUILDS.format(operand=operand, afterwards=afterwards))
    op = call(program, "tf.add")
    assert any_may_vary(program, ingredients([op], op.loops[0]), op.loops) is expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("parts = []; parts.append(x)", True), ("seen.append(x)", False), ("print(x)", False)],
)
def test_a_function_is_inert_if_it_only_makes_its_result(statement, expected):
    program = follow(f"""
        import tensorflow as tf

        seen = []
        def build(x):
            {statement}
            return tf.square(x)

        x = tf.placeholder(tf.float32)
        for step in range(99):
            build(x)
    """)
    building = call(program, "build(")
    assert is_inert(program, building, building.loops[0]) is expected


def test_only_what_is_set_after_the_first_call_is_rebound():
    program = follow("""
        import library

        rate = size = 1
        def build():
            return library.op(rate, size)

        build()
        rate = 2
        library.config.depth = 3
    """)
    assert rebound_after(program, call(program, "library.op")) == {"rate", ".depth"}

"""The fixes of TL301 and TL302 leave no arithmetic behind that goes by the old bounds."""

import pytest
from fix_outcomes import fixed

pytestmark = pytest.mark.slow

GROWING = "lo = i; hi = (i + 1) * size"
OVERLAPPING = "lo, hi = i, i + size"


@pytest.mark.parametrize(
    ("bounds", "line", "safety"),
    [
        (GROWING, "seen += hi - i", None),
        (GROWING, "seen += min(hi, len(x)) - i", None),
        (GROWING, "seen += (i + 1) * size - i", None),
        (GROWING, "first = i; seen += hi - first", None),
        (GROWING, "seen += hi - lo", "safe"),
        (GROWING, "seen = (i + 1) * size", "safe"),
        (GROWING, "print(i, lo, hi, 'step %d to row %d' % (i, hi))", "safe"),
        (OVERLAPPING, "seen = i + size", None),
        (OVERLAPPING, "seen = size + i", None),
        (OVERLAPPING, "seen += hi - i", None),
        (OVERLAPPING, "seen += hi - lo", "safe"),
    ],
)
def test_other_arithmetic_on_the_bounds(project, run, bounds, line, safety):
    faulty = f"""
        def fit(model, x, y, size):
            seen = 0
            for i in range(len(x) // size):
                {bounds}
                model.train_on_batch(x[lo:hi], y[lo:hi])
                {line}
            print(seen)
        """
    assert fixed(project, run, faulty, "TL301,TL302").safety == [safety]

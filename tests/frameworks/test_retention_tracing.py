"""TL205: Python code in a traced function runs once."""

from harness import run_documented


def test_numpy_draws_once_in_a_mapped_function():
    faulty, mended = run_documented(
        "tensorflow", "TL205", values={"different": "len({float(each) for each in rows})"}
    )
    assert (faulty["different"], mended["different"]) == (1, 8)

import pytest
from followed import follow, value

from trainlint.facts.constants import constant

ENUMS = """
import enum

class Size(enum.Enum):
    BATCH = 32
    DOUBLE = 2 * BATCH
    NEXT = enum.auto()

class Count(enum.IntEnum):
    WORKERS = 4

class Device(str, enum.Enum):
    FIRST = "/gpu:0"

class Scaled(enum.Enum):
    BATCH = 32

    def __init__(self, thousands):
        self._value_ = thousands * 1000
"""


def constant_of(expression):
    program = follow(f"from settings import *\nresult = {expression}\nprint(result)", settings=ENUMS)
    found = constant(program, value(program, "result"))
    return found and found.value


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Size.BATCH.value", 32),
        ("Size.DOUBLE.value // 4", 16),
        ("Size.BATCH.name", "BATCH"),
        ("Count.WORKERS + 1", 5),
        ("Device.FIRST", "/gpu:0"),
        ("Size.BATCH", None),  # the member of a plain enum is not its value
        ("Size.NEXT.value", None),
        ("Size.ABSENT.name", None),
        ("Scaled.BATCH.value", None),
    ],
)
def test_enum_members(expression, expected):
    assert constant_of(expression) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'/gpu:%d' % 0", "/gpu:0"),
        ("'/%s:%d' % ('gpu', Size.BATCH.value) + '!'", "/gpu:32!"),
        ("'/gpu:{}'.format(1)", "/gpu:1"),
        ("'%d %d' % 1", None),
        ("'%999999999999d' % 1", None),
        ("'{0.real}'.format(1)", None),
        ("'/gpu:%d' % rank", None),
    ],
)
def test_formatted_text(expression, expected):
    assert constant_of(expression) == expected

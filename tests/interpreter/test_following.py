"""The analysis reaches a fault by every way that Python offers, and ends on those that go in circles."""

from textwrap import dedent, indent

import pytest

from trainlint.engine import analyse
from trainlint.engine.request import Outcome, Request

LOOP = """
import tensorflow as tf
x = tf.placeholder(tf.float32)
y = x * x
session = tf.Session()
{before}
for step in range(100):
    session.run({fetch}, {{x: step}})
"""
GROW = "import tensorflow as tf\ndef grow(t):\n    return tf.square(t)\n"


@pytest.fixture
def codes(tmp_path):
    def check(files):
        overlays = {path: dedent(text).encode() for path, text in files.items()}
        selected = frozenset({"TL001", "TL103", "TL301", "TL302"})
        outcome = analyse(
            Request(tmp_path, tuple(sorted(files)), frozenset(files), selected, overlays=overlays)
        )
        assert not outcome.errors
        return [ways[0].code for ways in outcome.faults]

    return check


def script(before, fetch):
    return LOOP.format(before=dedent(before), fetch=fetch)


GROWING = {
    "alias": ("import tensorflow.compat.v1 as v1", "v1.square(y)"),
    "private module": ("from tensorflow.python.ops import math_ops", "math_ops.square(y)"),
    "framework star": ("from tensorflow import *", "square(y)"),
    "stored function": ("op = tf.square", "op(y)"),
    "default argument": ("def make(op=tf.square): return op(y)", "make()"),
    "lambda in a dict": ("ops = {'a': lambda t: t + 1, 'b': lambda t: t}", "ops['a'](y)"),
    "partial": ("import functools\nmake = functools.partial(tf.add, y)", "make(1)"),
    "closure": ("def maker(t):\n    def make(): return -t\n    return make\nmake = maker(y)", "make()"),
    "returned tuple": ("def both(): return 1, y", "both()[1] + 1"),
    "returned dict": ("def named(): return dict(n=1, t=y)", "named()['t'] + 1"),
    "star arguments": ("def make(*a, **k): return a[1] * k['by']", "make(0, y, by=2)"),
    "property": ("class A:\n    @property\n    def op(self): return y + 1\na = A()", "a.op"),
    "class method": ("class A:\n    @classmethod\n    def op(cls): return cls.t + 1\nA.t = y", "A().op()"),
    "callable object": ("class A:\n    def __call__(self): return y + 1\na = A()", "a()"),
    "super": (
        "class A:\n    def op(self): return y + 1\nclass B(A):\n    def op(self): return super().op()",
        "B().op()",
    ),
    "decorator": (
        "def noisy(f):\n    def inner(*a): return f(*a)\n    return inner\n@noisy\ndef make(t): return t + 1",
        "make(y)",
    ),
    "dataclass": (
        "from dataclasses import dataclass\n@dataclass\nclass A:\n    t: object\na = A(y)",
        "a.t + 1",
    ),
    "named tuple": ("import collections\na = collections.namedtuple('A', 'n t')(1, y)", "a.t + 1"),
    "recursion": ("def make(t, n): return make(t + 1, n - 1) if n else t", "make(y, step)"),
    "global": ("def setup():\n    global t\n    t = y\nsetup()", "t + 1"),
}
STEADY = {
    "returned tuple": ("def both(): return 1, y", "[y, both()[0] + 1]"),
    "cache": ("import functools\n@functools.lru_cache(None)\ndef make(): return y + 1", "make()"),
    "override": (
        "class A:\n    def op(self): return y + 1\nclass B(A):\n    def op(self): return y",
        "B().op()",
    ),
    "dead branch": ("def make(fresh=False): return y + 1 if fresh else y", "make()"),
    "shadowed module": ("class Fake:\n    def square(self, t): return t\ntf = Fake()", "tf.square(y)"),
}


@pytest.mark.parametrize("way", GROWING)
def test_a_fault_is_reached_through(codes, way):
    assert codes({"train.py": script(*GROWING[way])}) == ["TL103"]


@pytest.mark.parametrize("way", STEADY)
def test_no_fault_is_imagined_through(codes, way):
    assert codes({"train.py": script(*STEADY[way])}) == []


PROJECTS = {
    "star import": ("from ops import *", "grow(y)", {"ops.py": GROW}),
    "dotted import": ("import kit.ops", "kit.ops.grow(y)", {"kit/ops.py": GROW}),
    "re-export": (
        "from kit import big",
        "big(y)",
        {"kit/__init__.py": "from .ops import grow as big", "kit/ops.py": GROW},
    ),
    "relative": (
        "from kit.a.b import grow",
        "grow(y)",
        {"kit/a/b.py": "from ..ops import *", "kit/ops.py": GROW},
    ),
    "own submodule": (
        "import kit",
        "kit.ops.grow(y)",
        {"kit/__init__.py": "from . import ops", "kit/ops.py": GROW},
    ),
    "src layout": ("from kit.ops import grow", "grow(y)", {"src/kit/ops.py": GROW}),
    "import cycle": (
        "from a import grow",
        "grow(y)",
        {"a.py": "from b import *", "b.py": "from a import *\n" + GROW},
    ),
}


@pytest.mark.parametrize("way", PROJECTS)
def test_a_fault_is_reached_across_files_through(codes, way):
    before, fetch, others = PROJECTS[way]
    assert codes({"train.py": script(before, fetch), **others}) == ["TL103"]


def test_scripts_that_share_a_module_name_are_not_confused(codes):
    train = script("from ops import grow", "grow(y)")
    files = {
        "one/train.py": train,
        "one/ops.py": "def grow(t): return t",
        "two/ops.py": GROW,
        "three/train.py": train,
    }
    assert codes(files) == []


def test_names_that_only_import_each_other_end(codes):
    files = {
        "train.py": script("from a import grow", "grow(y)"),
        "a.py": "from b import grow",
        "b.py": "from a import grow",
    }
    assert codes(files) == []


def test_a_function_that_wraps_itself_in_a_loop_ends(codes):
    program = """
        import torch
        def f(x): return x
        for _ in range(9):
            for _ in range(9):
                f = torch.compile(f)
            f(1)
    """
    assert codes({"train.py": program}) == []


def test_a_chain_of_a_thousand_calls_is_followed(codes):
    chain = "\n".join(f"def f{n}(t): return f{n + 1}(t)" for n in range(1000))
    assert codes({"train.py": script(chain + "\ndef f1000(t): return t + 1", "f0(y)")}) == ["TL103"]


@pytest.mark.slow
def test_calls_whose_paths_multiply_end(codes):
    diamond = "\n".join(f"def f{n}(t): return [f{n + 1}(t), f{n + 1}(t)]" for n in range(60))
    assert codes({"train.py": script(diamond + "\ndef f60(t): return t + 1", "f0(y)")}) == ["TL103"]


@pytest.mark.parametrize("override", ["setattr(a, name, value)", "a.__dict__.update(loaded)"])
def test_a_setting_that_may_be_overridden_decides_no_branch(codes, override):
    before = f"class A:\n    fresh = False\na = A()\n{override}"
    assert codes({"train.py": script(before, "y + 1 if a.fresh else y")}) == ["TL103"]


def test_unit_tests_may_misuse_a_framework(codes):
    body = indent(script("", "y + 1"), "    ")
    assert codes({"graph_test.py": f"def test_growth():\n{body}"}) == []
    assert codes({"graph.py": f"def growth():\n{body}"}) == ["TL103"]


COSTLY_MODEL = """
import keras
import tensorflow as tf

class Net(keras.Model):
    def __init__(self):
        self.dense, self.spare = keras.layers.Dense(1), keras.layers.Dropout(0.5)
        {padding}

    def call(self, x):
        return self.dense(x)

def gradients(x):
    net = Net()
    with tf.GradientTape() as tape:
        loss = net(x)
    return tape.gradient(loss, net.trainable_variables)
"""


def test_a_forward_pass_past_the_allowance_shows_nothing_of_the_layers(tmp_path):
    code = COSTLY_MODEL.format(padding="n = 0; " * 10_000).encode()
    request = Request(tmp_path, ("a.py",), frozenset({"a.py"}), frozenset({"TL505"}), overlays={"a.py": code})
    assert analyse(request) == Outcome((), ())


def test_an_attribute_of_a_stand_in_says_nothing_of_the_real_object(tmp_path):
    code = b"""
import torch
class Dummy:
    def __init__(self):
        self.embeddings = torch.nn.Parameter(torch.zeros(1))
encoder = Dummy() if is_disabled else load_encoder()
encoder.embeddings.to(dtype=torch.half)
"""

    def faults(text):
        files = frozenset({"a.py"})
        return analyse(
            Request(tmp_path, ("a.py",), files, frozenset({"TL507"}), overlays={"a.py": text})
        ).faults

    assert not faults(code)
    assert faults(code.replace(b"load_encoder()", b"None"))


def test_a_module_does_not_import_itself_in_place_of_a_package(codes):
    files = {
        "train.py": script("from utils.layers import grow", "grow(y)"),
        "utils/layers.py": "from layers import grow",
        "layers/__init__.py": "import tensorflow as tf\ndef grow(y): return tf.square(y)",
    }
    assert codes(files) == codes({**files, "train.py": script("from layers import grow", "grow(y)")}) != []

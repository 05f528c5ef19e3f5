"""Loops that no script shows: a base trainer's, a unit test's and a solver's."""

import pytest

BASE = """
import torch
class Base:
    def __init__(self, width):
        self.model = torch.nn.Sequential(torch.nn.Linear(width, 2), torch.nn.Dropout())
    def fit(self, loader):
        for epoch in range(9):
            for x in loader:
                self.before()
                self.step(x)
            self.after()
    def setup(self):
        self.optimizer = torch.optim.SGD(self.model.parameters())
    def before(self):
        {before}
    def step(self, x):
        raise NotImplementedError
    def after(self):
        pass
"""
SUBCLASS = """
from base import Base
class {name}(Base):
    def step(self, x):
        {first}
        self.model(x).sum().backward()
        self.optimizer.step()
"""
CLEAR = "self.optimizer.zero_grad()"


@pytest.mark.parametrize(("before", "codes"), [("pass", ["TL501"]), (CLEAR, [])])
def test_a_subclass_is_judged_in_the_loop_of_its_base(codes_in, before, codes):
    files = {
        "base.py": BASE.format(before=before),
        "careless.py": SUBCLASS.format(name="Careless", first="pass"),
        "careful.py": SUBCLASS.format(name="Careful", first=CLEAR),
        "main.py": "import careful, careless\nrun = careful.Careful(2)\nrun.setup()\nrun.fit(rows)",
    }
    assert codes_in(files, "TL501") == codes


def test_a_real_caller_overrules_the_loop_of_the_base(codes_in):
    files = {
        "base.py": BASE.format(before="pass"),
        "careless.py": SUBCLASS.format(name="Careless", first=f"if self.clears: {CLEAR}; return"),
        "main.py": "from careless import *\nrun = Careless(2)\nrun.clears = True\nrun.setup()\nrun.fit(rows)",
    }
    assert codes_in(files, "TL501") == []


LIBRARY = """
import torch
def make(model):
    return torch.optim.Adam(model.parameters())
def sweep(model, rows, optimizer=None, clears=True):
    optimizer = optimizer or torch.optim.Adam(model.parameters())
    for x in rows:
        if clears:
            optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
"""
TESTS = {
    "supplies the loop": ("for _ in range(30): sweep(model, rows)", ["TL101"]),
    "goes over cases": ("for rows in cases: sweep(model, rows)", []),
    "makes its own": ("for _ in range(30): sweep(model, rows, torch.optim.Adam(model.parameters()))", []),
    "asks for a new one": ("for _ in range(30): sweep(model, rows, make(model))", []),
    "asks for another fault": ("for _ in range(30): sweep(model, rows, kept, clears=False)", []),
}


@pytest.mark.parametrize(("body", "codes"), TESTS.values(), ids=TESTS)
def test_a_unit_test_supplies_only_the_loop(codes_in, body, codes):
    test = f"""
        import torch
        from library import make, sweep
        def test_it():
            model = torch.nn.Linear(2, 2)
            kept = make(model)
            {body}
    """
    assert codes_in({"library.py": LIBRARY, "test_library.py": test}, "TL101", "TL501") == codes


def test_a_unit_test_overrules_no_finding(codes_in):
    library = """
        import torch
        def fit(model, rows, epochs):
            for _ in range(epochs):
                optimizer = torch.optim.Adam(model.parameters())
                for x in rows:
                    model(x).sum().backward()
                    optimizer.step()
    """
    test = "import library\ndef test_it():\n    for _ in range(2): library.fit(model, rows, 1)"
    assert codes_in({"library.py": library, "test_library.py": test}, "TL501") == ["TL501"]


@pytest.mark.parametrize(("fetch", "codes"), [("tf.norm(x)", ["TL103"]), ("size", [])])
def test_a_solver_repeats_its_callbacks(codes_in, fetch, codes):
    script = f"""
        import tensorflow as tf
        from scipy.optimize import minimize
        x = tf.placeholder(tf.float32)
        size = tf.norm(x)
        session = tf.Session()
        minimize(lambda point, scale: session.run({fetch}, {{x: point}}), start, args=(2,))
    """
    assert codes_in({"solve.py": script}, "TL103") == codes


@pytest.mark.parametrize(("default", "codes"), [("tf.constant(0.0)", ["TL403"]), ("0.0", [])])
def test_an_import_runs_the_defaults_of_unused_functions(codes_in, default, codes):
    script = "import tensorflow as tf, helpers\ntf.config.experimental.set_memory_growth(card, True)"
    helpers = f"import tensorflow as tf\ndef clip(x, floor={default}):\n    return x"
    assert codes_in({"helpers.py": helpers, "train.py": script}, "TL403") == codes


@pytest.mark.parametrize(("clears", "codes"), [(False, ["TL501"]), (True, [])])
def test_fabric_launches_a_function_with_its_arguments(codes_in, clears, codes):
    script = f"""
        import lightning, torch
        def run(fabric, model, clears):
            optimizer = torch.optim.SGD(model.parameters())
            for x in loader:
                if clears:
                    optimizer.zero_grad()
                fabric.backward(model(x).sum())
                optimizer.step()
        lightning.Fabric().launch(run, torch.nn.Linear(2, 2), clears={clears})
    """
    assert codes_in({"train.py": script}, "TL501") == codes


@pytest.mark.parametrize(("in_loop", "codes"), [("pass", ["TL206"]), ("self.learns = x.is_new", [])])
def test_a_flag_that_is_set_before_a_loop_holds_in_it(codes_in, in_loop, codes):
    script = f"""
        import torch
        class Trainer:
            def __init__(self):
                self.model = torch.nn.Linear(2, 2)
                self.optimizer = torch.optim.SGD(self.model.parameters())
            def process(self, x):
                loss = self.model(x).sum()
                if self.learns:
                    self.optimizer.zero_grad()
                    loss.backward()
                    self.optimizer.step()
                print(loss.item())
            def run(self):
                for epoch in range(9):
                    self.learns = True
                    for x in torch.utils.data.DataLoader(rows):
                        self.process(x)
                    self.learns = False
                    self.model.eval()
                    for x in torch.utils.data.DataLoader(held_out):
                        self.process(x)
                        {in_loop}
        Trainer().run()
    """
    assert codes_in({"train.py": script}, "TL206") == codes

"""Loaders and arguments are seen through launchers, stacks, progress bars and choices."""

import pytest

from trainlint.api.order import all_scopes
from trainlint.api.trace import Call
from trainlint.engine.programs import program_of
from trainlint.engine.workspace import Workspace

TRAIN = """
import contextlib, functools, multiprocessing, torch, tqdm
from torch.utils.data import DataLoader, DistributedSampler
def make():
    return DataLoader(rows, sampler=DistributedSampler(rows))
def train(rank, loader):
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters())
    for epoch in range(5):
        {first}
        for x in {batches}:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
            {last}
"""


def script(run="train(0, make())", batches="loader", first="pass", last="pass"):
    return {"train.py": TRAIN.format(batches=batches, first=first, last=last) + run}


@pytest.mark.parametrize(
    "run",
    [
        "torch.multiprocessing.spawn(train, args=({},), nprocs=2)",
        "multiprocessing.Process(target=train, args=(0, {})).start()",
        "multiprocessing.Process(target=functools.partial(train, 0), kwargs=dict(loader={})).start()",
        "import cluster\ncluster.launch(train, 8, args=({},))",
    ],
)
def test_a_launcher_passes_its_arguments(codes_in, run):
    assert codes_in(script(run.format("(x for x in rows)")), "TL305") == ["TL305"]
    assert codes_in(script(run.format("[x for x in rows]")), "TL305") == []


@pytest.mark.parametrize(
    "setup",
    [
        "from bars import TQDM as show",
        "class show(tqdm.tqdm):\n    def __init__(self, rows): super().__init__(rows, ncols=80)",
    ],
)
def test_a_progress_bar_gives_the_items_of_the_loader(codes_in, setup):
    assert codes_in(script(f"{setup}\ntrain(0, make())", "show(loader)"), "TL310") == ["TL310"]


@pytest.mark.parametrize(
    "run",
    [
        "@contextlib.contextmanager\ndef opened():\n    yield make()\n"
        "with contextlib.ExitStack() as stack:\n    train(0, stack.enter_context(opened()))",
        "options = dict(sampler=DistributedSampler(rows)) if many else dict(sampler=None)\n"
        "train(0, DataLoader(rows, **options))",
        "class Moved:\n    def __init__(self, inner): self.inner = inner\n"
        "    def __iter__(self):\n        for batch in self.inner:\n            yield batch\n"
        "train(0, Moved(make()) if moves else others)",
    ],
)
def test_the_loader_is_found(codes_in, run):
    assert codes_in(script(run), "TL310") == ["TL310"]


def test_a_stop_flag_leaves_the_loop_repeating(codes_in):
    files = script(first="if done: break", last="if late(): done = True")
    files["train.py"] = files["train.py"].replace("    for epoch", "    done = False\n    for epoch")
    assert codes_in(files, "TL310") == ["TL310"]


def test_the_base_stands_for_too_many_trainers(codes_in):
    heirs = [f"Trainer{number}" for number in range(14)]
    source = """
import torch
class Trainer0:
    def __init__(self):
        self.net = torch.nn.Linear(2, 2)
        self.optimizer = torch.optim.SGD(self.net.parameters())
    def update(self, x):
        self.net(x).sum().backward()
        self.optimizer.step()
class Other: pass
"""
    source += "".join(f"class {name}(Trainer0): pass\n" for name in heirs[1:])
    source += f"trainer = [Other, {', '.join(heirs)}][chosen]()\n"
    source += "stream = (x for x in rows)\n"
    source += "for epoch in range(3):\n    for x in stream:\n        trainer.update(x)\n"
    assert codes_in({"train.py": source}, "TL305") == ["TL305"]


def test_a_stack_keeps_its_managers_open_to_its_end(request_for):
    source = """
    import contextlib, torch
    with contextlib.ExitStack() as stack:
        torch.ones(1)
        stack.enter_context(torch.no_grad())
        torch.ones(2)
    torch.ones(3)
    """
    program = program_of(Workspace(request_for({"score.py": source})), "score.py")
    calls = [call for call in program.events(Call) if call.api == "torch.ones"]
    assert [len(all_scopes(call)) for call in calls] == [1, 2, 0]


def test_an_imported_data_set_shows_its_methods(codes_in):
    data = "import torch\nclass Noise(torch.utils.data.Dataset):\n    def __getitem__(self, index): return {}"
    files = script("import data\ntrain(0, DataLoader(data.Noise()))", "[next(iter(loader))]")
    assert codes_in(files | {"data.py": data.format("rows[index]")}, "TL304") == ["TL304"]
    assert codes_in(files | {"data.py": data.format("torch.randn(2)")}, "TL304") == []

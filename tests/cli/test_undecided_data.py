"""What `explain` says where it is open whether the batches move on, and whether they differ by rank."""

import json

import pytest

TRAINING = """
import acme
import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, TensorDataset

class Stream(IterableDataset):
    def set_epoch(self, epoch):
        self.order = acme.order(epoch)

    def __iter__(self):
        return iter(self.order)

class Noisy(TensorDataset):
    def __getitem__(self, index):
        if acme.is_fixed:
            torch.manual_seed(0)
        return torch.randn(index)

rows = TensorDataset(torch.load("rows.pt"))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.Adam(model.parameters())
loader = {loader}
for epoch in range(10):
    {each_epoch}
    {steps}:
        {each_step}
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
"""
PLAIN = {"loader": "DataLoader(rows)", "each_epoch": "", "steps": "for x in loader", "each_step": ""}
DEALT = "DataLoader(rows, sampler=DistributedSampler(rows))"
FRESH = {"steps": "for step in range(100)", "each_step": "x = next(iter(loader))"}
PORTIONS = {"steps": "for step, x in enumerate(loader)", "each_step": "if step == 50: break"}


@pytest.mark.parametrize(
    ("code", "parts", "is_listed"),
    [
        ("TL518", {"loader": "acme.loader()"}, True),
        ("TL518", {"loader": "DataLoader(acme.rows())"}, True),
        ("TL518", {"loader": "DataLoader(rows, **acme.options)"}, True),
        ("TL518", {"loader": "DataLoader(rows, shuffle=True); torch.manual_seed(acme.seed())"}, True),
        ("TL518", {"loader": "acme.loader(torch.distributed.get_rank())"}, False),
        ("TL518", {"loader": "DataLoader(acme.rows(), sampler=DistributedSampler(rows))"}, False),
        ("TL518", {"loader": "DataLoader(acme.rows(), shuffle=True)"}, False),
        ("TL518", {"loader": "DataLoader(rows, shuffle=True); acme.seed_all(0)"}, True),
        ("TL518", {"loader": f"{DEALT} if acme.is_packed else DataLoader(rows)"}, True),
        ("TL518", {"loader": f"{DEALT} if acme.is_distributed else DataLoader(rows)"}, False),
        (
            "TL518",
            {"loader": "DataLoader(rows, sampler=DistributedSampler(rows) if acme.pads else None)"},
            True,
        ),
        ("TL518", {"each_step": "if len(x) % 2 != torch.distributed.get_rank(): continue"}, True),
        ("TL305", {**PORTIONS, "loader": "iter(acme.loader())"}, True),
        ("TL310", {"loader": "acme.loader()"}, True),
        ("TL310", {"loader": "acme.loader()", "each_epoch": "loader.sampler.set_epoch(epoch)"}, False),
        ("TL310", {"loader": "DataLoader(Stream())"}, True),
        ("TL310", {"loader": "DataLoader(Stream())", "each_epoch": "loader.dataset.set_epoch(epoch)"}, False),
        ("TL310", {"loader": "acme.wrap(DataLoader(rows, sampler=DistributedSampler(rows)))"}, True),
        ("TL310", {}, False),
        ("TL304", {**FRESH, "loader": "acme.loader()"}, True),
        ("TL304", {**FRESH, "loader": "DataLoader(rows, shuffle=True)"}, False),
        ("TL304", {"loader": "x = next(acme.batches)", "steps": "for step in range(100)"}, True),
        ("TL304", {"each_epoch": "batch = acme.reader.next()", "steps": "while len(batch)"}, True),
        ("TL305", {**PORTIONS, "loader": "iter(DataLoader(rows))"}, True),
        ("TL305", PORTIONS, False),
        ("TL511", {"each_step": "torch.manual_seed(acme.seed())"}, True),
        ("TL511", {"each_step": "torch.manual_seed(acme.seed(x))"}, False),
        ("TL511", {"loader": "DataLoader(Noisy())"}, True),
        ("TL101", {"each_step": "optimizer = acme.Descent(model.parameters())"}, True),
        ("TL101", {"each_step": "optimizer = torch.optim.SGD(model.parameters(), momentum=acme.m)"}, True),
        ("TL101", {"each_step": "optimizer = torch.optim.SGD(model.parameters())"}, False),
    ],
)
def test_the_check_is_listed(project, run, code, parts, is_listed):
    project({"train.py": TRAINING.format_map(PLAIN | parts)})
    output = run("explain", "--select", code, "--output-format", "json").out
    assert bool(json.loads(output)["undecided"]) is is_listed


OPTIONS = """
options = {{}}
if acme.{}:
    options["sampler"] = DistributedSampler(rows)
loader = DataLoader(rows, **options)
"""
DRAWN = "import numpy\nbox = [numpy.random.default_rng().permutation(100)]\n{}\nloader = DataLoader(box[0])"
ENDLESS = """
class Endless(DataLoader):
    def __iter__(self):
        return self

    def __next__(self):
        return next({})

loader = Endless(rows) if acme.is_endless else None
"""
NUMBERED = {"steps": "for step, x in enumerate(loader)"}
REMADE = "x = next(iter(DataLoader(acme.rows({}))))"


@pytest.mark.parametrize(
    ("code", "setup", "parts", "is_listed"),
    [
        ("TL518", OPTIONS.format("pads"), {}, True),
        ("TL518", OPTIONS.format("is_distributed"), {}, False),
        ("TL518", DRAWN.format("torch.distributed.broadcast_object_list(box)"), {}, True),
        ("TL518", DRAWN.format(""), {}, False),
        ("TL304", ENDLESS.format("super().__iter__()"), NUMBERED, True),
        ("TL304", ENDLESS.format("self.pending"), NUMBERED, False),
        ("TL304", "", {**FRESH, "each_step": REMADE.format("")}, True),
        ("TL304", "", {**FRESH, "each_step": REMADE.format("step")}, False),
    ],
)
def test_what_may_not_move_the_rows_is_listed(project, run, code, setup, parts, is_listed):
    project({"train.py": TRAINING.format_map(PLAIN | parts | {"loader": f"None\n{setup}"})})
    output = run("explain", "--select", code, "--output-format", "json").out
    assert bool(json.loads(output)["undecided"]) is is_listed


ENGINE = """
import acme
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

class Strategy:
    def __init__(self):
        self.group = acme.group(torch.distributed.get_rank())

class Rows(Dataset):
    def __init__(self, strategy):
        self.strategy, self.rows = strategy, torch.load("x.pt")

    def __getitem__(self, index):
        return self.rows[index]

rows = Rows(Strategy())
engine = acme.engine()
for x in DataLoader(rows, sampler={}):
    engine.backward(x)
"""


@pytest.mark.parametrize(("sampler", "is_listed"), [("None", True), ("DistributedSampler(rows)", False)])
def test_a_rank_in_a_helper_proves_nothing_for_an_unknown_engine(project, run, sampler, is_listed):
    project({"train.py": ENGINE.format(sampler)})
    output = run("explain", "--select", "TL518", "--output-format", "json").out
    assert bool(json.loads(output)["undecided"]) is is_listed


@pytest.mark.parametrize("setup", ["", "from helpers import chosen"], ids=["undefined", "not exported"])
def test_a_cause_that_lies_in_no_file_is_shown_at_the_check(project, run, setup):
    loader = f"None\n{setup}\nloader = DataLoader(rows, sampler=chosen)"
    project({"train.py": TRAINING.format_map(PLAIN | {"loader": loader}), "helpers.py": "other = 1"})
    (check,) = json.loads(run("explain", "--select", "TL518", "--output-format", "json").out)["undecided"]
    assert check["filename"] == "train.py"
    assert "``" not in check["message"]

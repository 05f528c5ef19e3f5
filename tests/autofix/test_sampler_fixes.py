"""TL310: `set_epoch` suits every loader and every epoch that reach the place where it is called."""

import pytest
from marked_programs import assert_fix

SET_UP = """\
import torch
from torch.utils.data import DataLoader, DistributedSampler

data = torch.randn(8, 4)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = DataLoader(data, sampler=DistributedSampler(data, 1, 0))
held_out = DataLoader(data)

def step(x):
    model(x).sum().backward()
    optimizer.step()
"""

SAFE = {
    "a history of mean losses": """
        history = []
        for epoch in range(3):
            scores = []
            loader.sampler.set_epoch(epoch)  # new
            for x in loader:
                scores.append(model(x).item())
                step(x)
            history.append(sum(scores) / len(scores))
        """,
    "a history of accuracies": """
        history = {"accuracy": [], "loss": []}
        for epoch in range(3):
            hits, seen = [], 0
            loader.sampler.set_epoch(epoch)  # new
            for x in loader:
                hits.append(model(x) > 0)
                seen += x.size(0)
                history["loss"].append(float(model(x)))
                step(x)
            history["accuracy"].append(torch.cat(hits).sum() / seen)
        """,
    "phases": """
        loaders = {"train": loader, "val": held_out}
        for epoch in range(3):
            for phase in ("train", "val"):
                if hasattr(loaders[phase].sampler, "set_epoch"):  # new
                    loaders[phase].sampler.set_epoch(epoch)  # new
                for x in loaders[phase]:
                    if phase == "train":
                        step(x)
        """,
    "a second run with a plain loader": """
        def fit(batches):
            for epoch in range(3):
                if hasattr(batches.sampler, "set_epoch"):  # new
                    batches.sampler.set_epoch(epoch)  # new
                for x in batches:
                    step(x)
        fit(loader)
        fit(held_out)
        """,
    "a schedule by global step": """
        rates = [0.1] * 24
        for epoch in range(3):
            loader.sampler.set_epoch(epoch)  # new
            for i, x in enumerate(loader):
                optimizer.param_groups[0]["lr"] = rates[epoch * 8 + i]
                step(x)
        """,
    "a look at the first batch": """
        print(next(iter(loader)).shape)
        for epoch in range(3):
            loader.sampler.set_epoch(epoch)  # new
            for x in loader:
                step(x)
        """,
}

UNSAFE = {
    "the inner count is no epoch": """
        for epoch in range(3):
            for repeat in range(2):
                loader.sampler.set_epoch(repeat)  # new
                for x in loader:
                    step(x)
        """,
}

DECLINED = {
    "compared with the last epoch": """
        last = None
        for epoch in range(3):
            scores = []
            for x in loader:
                scores.append(model(x).detach())
                step(x)
            if last is not None:
                print(torch.cat(scores) - last)
            last = torch.cat(scores)
        """,
    "targets by position": """
        targets = {}
        for epoch in range(3):
            for i, x in enumerate(loader):
                if epoch == 0:
                    targets[i] = x.mean()
                step(x - targets[i])
        """,
    "read through beforehand": """
        means = iter([x.mean() for x in loader] * 3)
        for epoch in range(3):
            for x in loader:
                step(x)
        """,
    "labels from a second loader": """
        labels = DataLoader(data, sampler=DistributedSampler(data, 1, 0))
        for epoch in range(3):
            wanted = iter(labels.sampler)
            for x in loader:
                step(x * next(wanted))
        """,
    "averaged over epochs": """
        runs = []
        for epoch in range(3):
            scores = []
            for x in loader:
                scores.append(model(x).detach())
                step(x)
            runs.append(torch.cat(scores))
        print(torch.stack(runs).mean(0))
        """,
    "a moving average for each row": """
        average = 0
        for epoch in range(3):
            scores = []
            for x in loader:
                scores.append(model(x).detach())
                step(x)
            average = 0.6 * average + 0.4 * torch.cat(scores).sum(1)
        """,
    "a second loader on the sampler": """
        sampler = DistributedSampler(data, 1, 0)
        loader, again = DataLoader(data, sampler=sampler), DataLoader(data, sampler=sampler)
        truth = torch.cat([x for x in again])
        for epoch in range(3):
            for x in loader:
                step(x)
        """,
    "a helper turns the epoch into text": """
        def label():
            global epoch
            epoch = str(epoch)
        for epoch in range(3):
            label()
            for x in loader:
                step(x)
        """,
    "a phase goes over a list": """
        loaders = {"train": loader, "val": list(data)}
        for epoch in range(3):
            for phase in ("train", "val"):
                for x in loaders[phase]:
                    if phase == "train":
                        step(x)
        """,
    "a last run is named in words": """
        def run(name):
            for x in loader:
                step(x)
            print(name)
        for epoch in range(3):
            run(epoch)
        run("final")
        """,
    "epochs from an array": """
        import numpy as np
        for epoch in np.arange(0, 2, 0.5):
            for x in loader:
                step(x)
        """,
    "named in a comprehension": """
        def train(batches):
            for x in batches:
                step(x)
        for epoch in range(3):
            losses = [train(each) for each in [loader]]
        """,
}


@pytest.mark.parametrize(
    ("body", "safety"),
    [
        pytest.param(body, safety, id=name)
        for safety, cases in (("safe", SAFE), ("unsafe", UNSAFE), (None, DECLINED))
        for name, body in cases.items()
    ],
)
def test_the_epoch_is_set_only_where_that_works(project, run, body, safety):
    assert_fix(project, run, "TL310", SET_UP, body, safety)

"""Which seeds a spawned process gets. Moving the code changes that, so these are no fixtures."""

import pytest

SCRIPT = """
import torch
from torch.utils.data import DataLoader, TensorDataset

{on_import}

def work(number):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(TensorDataset(torch.load("x.pt")), shuffle=True)
    for (x,) in loader:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

if __name__ == "__main__":
    {in_parent}
    torch.multiprocessing.spawn(work, nprocs=2)
"""


@pytest.mark.parametrize(("place", "is_found"), [("on_import", True), ("in_parent", False)])
def test_a_worker_runs_only_the_top_level_again(project, run, place, is_found):
    parts = {"on_import": "", "in_parent": "", place: "torch.manual_seed(0)"}
    project({"train.py": SCRIPT.format_map(parts)})
    assert ("TL518" in run("check", "--select", "TL518").out) is is_found

"""Baselines that releases have written go on hiding their findings.

Each file in `baselines/` is what that release's `check --write-baseline` made of `PROJECT`. Edit neither:
when the format changes, add a file.
"""

import json
from pathlib import Path

import pytest

RELEASED = Path(__file__).parent / "baselines"
NEWEST = RELEASED / "version-2.json"

BATCHES = """\
def stream(table, size):
    for n in range(len(table) // size):
        yield table[n:(n + 1) * size]
"""
TRAINER = """\
import torch


class Trainer:
    @torch.enable_grad()
    def fit(self, model, loader):
        for epoch in range(9):
            print(f"epoch {epoch:>3} of {9!r}", "训练", b"ok", 0x10, 1.5, None)
            optimizer = torch.optim.Adam(model.parameters(), lr=3e-4, betas=(0.9, 0.99))
            for inputs, labels in loader:
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(model(inputs), labels).backward()
                optimizer.step()
"""
CELLS = [
    {"cell_type": "markdown", "source": "# Batches"},
    {"cell_type": "code", "source": "%matplotlib inline\nimport keras"},
    {"cell_type": "code", "source": BATCHES},
    {"cell_type": "code", "source": "%time keras.models.load_model('net').fit(stream(rows, 64))"},
]
PROJECT = {
    "train.py": f"import keras\n{BATCHES}keras.models.load_model('net').fit(stream(rows, 64))\n",
    "modèles/trainer.py": TRAINER,
    "explore.ipynb": json.dumps({"nbformat": 4, "cells": CELLS}),
    "legacy/requirements.txt": "Theano == 1.0.5  # for the paper\nnumpy==1.26.4\n",
    "legacy/plot.py": "print 'loss'\nsize: int = 1\n",  # only its first line is hashed; no Python reads both
}


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.json")), ids=lambda file: file.stem)
def test_a_released_baseline_hides_its_findings(project, found, file):
    project({**PROJECT, "known.json": file.read_bytes()})
    assert sorted(name for name, _, _ in found()) == sorted(PROJECT)
    assert found("--baseline", "known.json") == []


def test_writing_it_again_changes_no_byte(project, run):
    root = project(PROJECT)
    run("check", "--write-baseline", "known.json")
    assert (root / "known.json").read_text() == NEWEST.read_text()

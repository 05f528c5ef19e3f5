"""The related places of a finding point at the code that their messages describe."""

import json

BUILDS_ON_LAST = """\
import tensorflow as tf

history = []

def step(loss, w):
    gradient = tf.gradients(loss, w)[0]
    velocity = gradient + 0.9 * history[-1] if history else gradient
    history.append(velocity)
    return w.assign_sub(0.1 * velocity)
"""


def test_python_state_shows_the_op_that_builds_on_the_stored_tensor(project, run):
    project({"train.py": BUILDS_ON_LAST})
    (finding,) = json.loads(run("check", "--no-cache", "--select", "TL202", "--output-format", "json").out)
    assert [place["location"]["row"] for place in finding["related"]] == [7, 8]


SUM_OF_TWO_TERMS = """\
import torch

model = torch.nn.Linear(4, 1)
total = 0
for inputs, targets in batches:
    outputs = model(inputs)
    loss = torch.nn.functional.mse_loss(outputs, targets)
    loss.backward()
    spread = outputs.abs().mean()
    total += loss + spread
"""


def test_a_running_total_shows_the_source_of_its_first_attached_term(project, run):
    project({"train.py": SUM_OF_TWO_TERMS})
    (finding,) = json.loads(run("check", "--no-cache", "--select", "TL203", "--output-format", "json").out)
    assert [place["location"]["row"] for place in finding["related"]] == [5, 7, 10]


MICRO_BATCHES = """\
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in batches:
    for inputs, targets in batch:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        print(loss.item())
    optimizer.step()
"""


def test_a_host_sync_shows_the_loop_of_steps_and_not_that_of_micro_batches(project, run):
    project({"train.py": MICRO_BATCHES})
    (finding,) = json.loads(run("check", "--no-cache", "--select", "TL602", "--output-format", "json").out)
    assert [place["location"]["row"] for place in finding["related"]] == [5, 9]

"""Messages cut long code short. What a rule decides, and whom it names, must not depend on that."""

import pytest

TWO_DEVICES = """\
import tensorflow.compat.v1 as tf

weight = tf.Variable(0.0)
train_op = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(weight - 1))
with tf.device("/job:localhost/replica:0/task:0/device:GPU:0"), tf.Session() as session:
    session.run(train_op)
with tf.device("/job:localhost/replica:0/task:0/device:GPU:1"), tf.Session() as session:
    session.run(train_op)
"""
LEFT_IN_EVALUATION = """\
import torch

class Config:
    dropout_while_validating = False

model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for inputs, targets in batches:
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(inputs), targets).backward()
    optimizer.step()
    {switch}
    with torch.no_grad():
        print(model(inputs).mean())
"""


def test_devices_that_differ_only_at_the_end_are_two(project, run):
    project({"train.py": TWO_DEVICES})
    findings = run("check", "--select", "TL402", "--output-format", "json").json
    assert [each["fix"] for each in findings] == [None, None]


@pytest.mark.parametrize("switch", ["model.eval()", "model.train(Config.dropout_while_validating)"])
def test_the_model_is_named_whatever_its_switch_is_given(project, run, switch):
    project({"train.py": LEFT_IN_EVALUATION.format(switch=switch)})
    (finding,) = run("check", "--select", "TL504", "--output-format", "json").json
    assert finding["message"].startswith("`model` stays in evaluation mode")

"""Training loops: their parts, their drivers, and what one iteration is."""

from textwrap import dedent

import pytest

from tests.facts.followed import call, follow, value, verdict
from trainlint.facts.training.loop import iteration_kind, training_loop_around, training_loops
from trainlint.facts.training.updates import trains
from trainlint.facts.training.weights import models_of
from trainlint.frameworks.roles import Gradients, Mode, Training
from trainlint.interpreter.contexts import Loop

TORCH = """
import torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(rows)
"""
KERAS = """
import keras
model = keras.Sequential([keras.layers.Dense(1)])
optimizer = keras.optimizers.Adam({})
model.compile(optimizer, "mse")
"""
LIGHTNING = """
import lightning, torch
class Net(lightning.LightningModule):
    {in_class}
    def __init__(self, automatic):
        super().__init__()
        {in_init}
    def training_step(self, batch, index):
        {step}
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        return optimizer
"""
MANUAL_STEP = "self.manual_backward(self(batch).sum()); self.optimizers().step()"
ACCELERATE = """
from accelerate import Accelerator
accelerator = Accelerator({})
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
for batch in loader:
    with accelerator.accumulate(model):
        accelerator.backward(model(batch).sum())
        optimizer.step()
"""


def only_loop(code, setup=TORCH):
    (loop,) = training_loops(follow(setup + dedent(code)))
    return loop


def names(values):
    return [value.name for value in values]


def texts(loop, nodes):
    return [loop.program.text(node) for node in nodes]


def test_the_parts_of_a_loop_that_is_split_into_functions():
    loop = only_loop("""
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
        scaler = torch.amp.GradScaler()
        held_out = torch.utils.data.DataLoader(other_rows)
        def train_step(batch):
            optimizer.zero_grad()
            loss = model(batch).sum()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
        for epoch in range(9):
            for index, batch in enumerate(loader):
                train_step(batch)
            scheduler.step()
            for sample in held_out:
                model(sample)
    """)
    assert texts(loop, [loop.epoch_loop.source, loop.step_loop.source]) == ["range(9)", "enumerate(loader)"]
    parts = [*loop.data, *loop.models, *loop.losses, loop.optimizer, loop.scaler, *loop.schedulers]
    assert names(parts) == ["loader", "model", "loss", "optimizer", "scaler", "scheduler"]
    assert texts(loop, [*loop.clearings, *loop.forwards, loop.backward, *loop.scheduler_steps]) == [
        "optimizer.zero_grad()",
        "model(batch)",
        "scaler.scale(loss).backward()",
        "scheduler.step()",
    ]
    assert names(evaluation.source for evaluation in loop.evaluation_loops) == ["held_out"]
    assert training_loop_around(loop.program, call(loop.program, "scheduler.step")) is loop
    assert training_loop_around(loop.program, call(loop.program, "torch.amp")) is None


@pytest.mark.parametrize(
    ("arguments", "is_scaled"), [("", True), ("enabled=amp", True), ("enabled=False", False)]
)
def test_a_step_with_no_visible_loop(arguments, is_scaled):
    code = f"""
        import torch
        scaler = torch.amp.GradScaler({arguments})
        def train_step(model, optimizer, batch):
            scaler.scale(model(batch).sum()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
    """
    loop = only_loop(code, setup="")
    (clip,) = loop.calls(Gradients.CLIPS)
    assert loop.step_loop is None
    assert loop.backward_before(clip) is loop.backward is call(loop.program, "scaler.scale", 1)
    assert loop.program.name(loop.optimizer) == "optimizer"
    assert (loop.scaler is not None) == is_scaled


def test_a_nested_loop_of_steps_owns_its_calls():
    code = """
        critic = torch.nn.Linear(1, 1)
        critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
        for batch in loader:
            for _ in range(5):
                critic_optimizer.zero_grad()
                critic(batch).sum().backward()
                critic_optimizer.step()
            optimizer.zero_grad()
            critic(model(batch)).sum().backward()
            optimizer.step()
    """
    loops = training_loops(follow(TORCH + dedent(code)))
    assert [(names(loop.models), texts(loop, loop.clearings)) for loop in loops] == [
        (["critic"], ["critic_optimizer.zero_grad()"]),
        (["model"], ["optimizer.zero_grad()"]),
    ]


def test_a_loop_over_optimizers_is_no_loop_of_steps():
    loop = only_loop("""
        optimizers = [torch.optim.SGD(part.parameters(), lr=0.1) for part in parts]
        for batch in loader:
            model(batch).sum().backward()
            for one in optimizers:
                one.step()
    """)
    assert loop.step_loop.source.name == "loader"


@pytest.mark.parametrize(
    ("header", "batch", "data"),
    [
        ("for step in range(99)", "next(stream)", "stream"),
        ("for start in range(0, 99, 3)", "table[start : start + 3]", "table"),
    ],
)
def test_data_of_a_loop_that_counts(header, batch, data):
    loop = only_loop(f"""
        stream, table = iter(loader), torch.zeros(99, 4)
        {header}:
            model({batch}).sum().backward()
            optimizer.step()
    """)
    assert names(loop.data) == [data]


EACH_BATCH = "for index, batch in enumerate(loader):\n    model(batch).sum().backward()\n"


@pytest.mark.parametrize(
    ("code", "expected", "count"),
    [
        (EACH_BATCH + "    optimizer.step()", "never", None),
        (EACH_BATCH + "    if index > 99: break\n    optimizer.step()", "never", None),
        (EACH_BATCH + "    if index % 4 == 3: optimizer.step()", "always", 4),
        (EACH_BATCH + "    if index % every == 0: optimizer.step()", "always", None),
        (EACH_BATCH + "    if index % 4 == 3: optimizer.step()\noptimizer.step()", "always", 4),
        (EACH_BATCH + "    if is_due(index): optimizer.step()", "maybe: branch", None),
        (EACH_BATCH + "    finish(optimizer)", "maybe: unknown code", None),
        ("while True:\n  for _ in range(8): model(draw()).sum().backward()\n  optimizer.step()", "always", 8),
        (ACCELERATE.format("gradient_accumulation_steps=4"), "always", 4),
        (ACCELERATE.format("gradient_accumulation_steps=1"), "never", 1),
        (ACCELERATE.format(""), "maybe: unknown value", None),
    ],
)
def test_accumulation(code, expected, count):
    loop = only_loop(code)
    assert (verdict(loop.accumulates), loop.batches_per_step) == (expected, count)


def test_a_keras_optimizer_accumulates():
    loop = only_loop("model.fit(x, y)", KERAS.format("gradient_accumulation_steps=4"))
    assert (verdict(loop.accumulates), loop.batches_per_step) == ("always", 4)


SESSION = """
import tensorflow as tf
optimizer = tf.train.AdamOptimizer()
train = optimizer.minimize(loss)
with tf.Session() as session:
    for batch in batches:
        session.run([train, loss], {x: batch})
"""
TAPE = """
import tensorflow as tf
for batch in batches:
    with tf.GradientTape() as tape:
        loss = model(batch)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))
"""
OPTAX = """
import jax, optax
optimizer = optax.adam(0.1)
state = optimizer.init(weights)
for batch in batches:
    changes, state = optimizer.update(jax.grad(loss)(weights, batch), state)
    weights = optax.apply_updates(weights, changes)
"""


@pytest.mark.parametrize(
    ("code", "style", "steps"),
    [
        (TORCH + EACH_BATCH + "    optimizer.step()", "hand-written", "never"),
        (TORCH + ACCELERATE.format(""), "accelerator", "never"),
        (KERAS.format("") + TAPE, "hand-written", "never"),
        (KERAS.format("") + "model.fit(x, y, epochs=3)", "fit", "always"),
        (KERAS.format("") + "for x, y in batches: model.train_on_batch(x, y)", "built-in step", "always"),
        (SESSION, "built-in step", "always"),
        (OPTAX, "functional", "never"),
        (LIGHTNING.format(in_class="", in_init="", step="return self(batch).sum()"), "hooks", "always"),
    ],
)
def test_drivers(code, style, steps):
    loop = only_loop(code, setup="")
    assert (loop.driver.style, verdict(loop.driver_does(Training.UPDATE))) == (style, steps)
    assert names(loop.optimizers) == ["optimizer"]


@pytest.mark.parametrize(
    ("in_class", "in_init", "clears"),
    [
        ("", "", "always"),
        ("", "self.automatic_optimization = False", "never"),
        ("automatic_optimization = False", "", "never"),
        ("", "self.automatic_optimization = automatic", "maybe: unknown value"),
    ],
)
def test_lightning_leaves_manual_optimization_to_the_model(in_class, in_init, clears):
    loop = only_loop(LIGHTNING.format(in_class=in_class, in_init=in_init, step=MANUAL_STEP), setup="")
    assert verdict(loop.driver_does(Gradients.CLEARS)) == clears
    assert verdict(loop.driver_does(Mode.EVALUATION)) == "always"
    assert names(loop.optimizers) == ["optimizer"]


STEP = "model(batch).sum().backward(); optimizer.step()"


@pytest.mark.parametrize(
    ("headers", "body", "kinds"),
    [
        (["epoch in range(9)", "batch in loader"], STEP, ["epoch", "step"]),
        (["fold in folds", "batch in fold"], STEP, ["run", "step"]),
        (["seed in range(9)", "epoch in range(9)", "batch in loader"], STEP, ["run", "epoch", "step"]),
        (["epoch in range(9)", "shard in shards", "batch in shard"], STEP, ["epoch", "epoch", "step"]),
        (["epoch in range(9)"], "network.fit(x, y, epochs=1)", ["epoch"]),
        (["trial in range(9)"], "network.fit(x, y, epochs=5)", ["run"]),
        (["trial in range(9)"], "keras.Sequential([keras.layers.Dense(1)]).fit(x, y)", ["run"]),
        (["batch in loader"], "model(batch)", [None]),
    ],
)
def test_what_an_iteration_is(headers, body, kinds):
    lines = [*(f"for {header}:" for header in headers), body]
    nested = "\n".join(" " * depth + line for depth, line in enumerate(lines))
    program = follow(f"{TORCH}import keras\nnetwork = keras.Sequential()\n{nested}")
    assert [iteration_kind(program, loop) for loop in program.events(Loop)] == kinds


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"{TORCH}for batch in loader: {STEP}", "always"),
        ("weights = start\nfor row in rows: weights -= 0.1 * (weights @ row)", "always"),
        ("import jax\nfor row in rows: weights = descend(weights, jax.grad(loss)(weights))", "always"),
        (f"{TORCH}for batch in loader: model(batch)", "never"),
        (f"{TORCH}import acme\nfor batch in loader: acme.step(model, batch)", "maybe: unknown code"),
    ],
)
def test_whether_a_loop_trains(code, expected):
    program = follow(code)
    assert verdict(trains(program, program.events(Loop)[0])) == expected


def test_an_unknown_step_after_the_micro_batches_belongs_to_their_loop():
    code = """
    def train(model, optimizer, batches):
        for batch in batches:
            for part in batch:
                model(part).sum().backward()
            optimizer.step()
    """
    program = follow("import torch" + dedent(code))
    (loop,) = training_loops(program)
    assert [step.call for step in loop.stored_gradient_steps] == [call(program, "optimizer.step")]
    assert loop.accumulates.possibly


def test_a_model_that_an_imported_loop_first_reads_is_not_made_in_that_loop():
    script = """
        import torch
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        losses = []
        for epoch in range(4):
            for inputs in batches:
                loss = model(inputs).sum()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
    """
    program = follow("from script import *\nhistory = torch.tensor(losses)", script=script)
    [loop] = training_loops(program)
    assert loop.epoch_loop is loop.step_loop.loops[-1]


def test_a_derivative_that_a_model_takes_in_its_forward_pass_trains_nothing():
    code = """
    class Field(torch.nn.Module):
        def forward(self, points):
            return torch.func.grad(model)(points)
    field = Field()
    for points in loader:
        field(points)
    for points in loader:
        torch.func.grad(model)(points)
    """
    program = follow(TORCH + dedent(code))
    assert [trains(program, loop).always for loop in program.events(Loop)] == [False, True]


def test_mapping_a_model_over_a_batch_trains_nothing():
    program = follow(TORCH + "for rows in loader: torch.func.vmap(model)(rows)")
    (loop,) = program.events(Loop)
    assert not trains(program, loop).always


@pytest.mark.parametrize(
    "listing",
    [
        "weights = []\nweights += net.parameters()",
        "weights = filter(lambda p: p.requires_grad, net.parameters())",
        "weights = []\nfor layer in net.modules(): weights.append(layer.weight)",
        "weights = []\nfor layer in net.modules(): weights.extend(layer.parameters(False))",
        "groups = {}\nfor name, p in net.named_parameters(): groups[name] = dict(params=[p], lr=rate)\n"
        "weights = list(groups.values())",
    ],
)
def test_the_model_behind_sorted_weights(listing):
    program = follow(f"import torch\nnet = torch.nn.Linear(2, 2)\n{listing}\nopt = torch.optim.SGD(weights)")
    assert models_of(program, value(program, "opt")) == {value(program, "net")}

"""TL501: clearing never wipes accumulated gradients, nor takes them from code that reads them."""

import pytest
from marked_programs import assert_fix

SET_UP = """\
import torch

batches = list(torch.randn(8, 2, 4))
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""

SAFE = {
    "another experiment in the file": """
        other = torch.nn.Linear(4, 1)
        other(batches[0]).sum().backward()
        for x in batches:
            optimizer.zero_grad()  # new
            model(x).sum().backward()
            print(model.weight.grad.norm())
            optimizer.step()
        """,
    "a missing optimizer is caught": """
        import sys
        optimizer = optimizer if sys.argv[9:] else None
        for x in batches:
            model(x).sum().backward()
            try:
                optimizer.step()
                optimizer.zero_grad()  # new
            except AttributeError:
                pass
        """,
    "accelerate accumulates": """
        from accelerate import Accelerator
        accelerator = Accelerator(gradient_accumulation_steps=4)
        model, optimizer = accelerator.prepare(model, optimizer)
        for x in batches:
            with accelerator.accumulate(model):
                model(x).sum().backward()
                optimizer.step()
                optimizer.zero_grad()  # new
        """,
    "the caller may accumulate": """
        def train(accelerator):
            for x in batches:
                accelerator.backward(model(x).sum())
                optimizer.step()
                optimizer.zero_grad()  # new
        """,
    "fabric": """
        import lightning
        fabric = lightning.Fabric(accelerator="cpu")
        model, optimizer = fabric.setup(model, optimizer)
        for x in batches:
            optimizer.zero_grad()  # new
            fabric.backward(model(x).sum())
            optimizer.step()
        """,
    "the exchange is held back": """
        import contextlib
        for i, x in enumerate(batches):
            waiting = i % 4 != 3
            with contextlib.nullcontext() if waiting else torch.enable_grad():
                model(x).sum().backward()
            if not waiting:
                optimizer.step()
                optimizer.zero_grad()  # new
        """,
    "a scaler on a switch": """
        import sys
        scaler, mixed = torch.amp.GradScaler("cpu"), len(sys.argv) > 1
        for x in batches:
            if mixed:
                scaler.scale(model(x).sum()).backward()
            else:
                model(x).sum().backward()
            if mixed:
                scaler.step(optimizer)
                optimizer.zero_grad()  # new
                scaler.update()
            else:
                optimizer.step()
                optimizer.zero_grad()  # new
        """,
    "accumulation is off by default": """
        def train(every=1):
            for i, x in enumerate(batches):
                model(x).sum().backward()
                if every == 1 or (i + 1) % every == 0:
                    optimizer.step()
                    optimizer.zero_grad()  # new
        train()
        """,
    "a constant turns off the wait": """
        EVERY = 1
        for i, x in enumerate(batches):
            model(x).sum().backward()
            if EVERY > 1 and i % EVERY:
                continue
            optimizer.step()
            optimizer.zero_grad()  # new
        """,
    "a step at random": """
        import random
        for x in batches:
            model(x).sum().backward()
            if random.random() < 0.5:
                optimizer.step()
                optimizer.zero_grad()  # new
        """,
    "a step at the end of a document": """
        for x in batches:
            model(x).sum().backward()
            if x.max().item() > 1:
                optimizer.step()
                optimizer.zero_grad()  # new
        """,
    "a budget of tokens": """
        seen = 0
        for x in batches:
            model(x).sum().backward()
            seen += x.numel()
            if seen > 20:
                optimizer.step()
                optimizer.zero_grad()  # new
                seen = 0
        """,
    "a step only on the other branch": """
        for i, x in enumerate(batches):
            if i in (3, 7) or x.sum() > 2:
                model(x).sum().backward()
                optimizer.step()
                optimizer.zero_grad()  # new
            else:
                model(x).sum().backward()
        """,
    "micro-batches": """
        for x in batches:
            for row in x:
                model(row).sum().backward()
            optimizer.step()
            optimizer.zero_grad()  # new
        """,
    "the rest after the loop": """
        for i, x in enumerate(batches):
            model(x).sum().backward()
            if i % 3 == 2:
                optimizer.step()
                optimizer.zero_grad()  # new
        optimizer.step()
        """,
    "a huge gradient is dropped": """
        for x in batches:
            optimizer.zero_grad()  # new
            model(x).sum().backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if norm < 100:
                optimizer.step()
        """,
    "a bad loss is dropped": """
        import math
        for x in batches:
            loss = model(x).sum()
            optimizer.zero_grad()  # new
            loss.backward()
            if math.isnan(loss.item()):
                continue
            optimizer.step()
        """,
    "with and without a scaler": """
        def train(scaler):
            for x in batches:
                if scaler:
                    optimizer.zero_grad()  # new
                    scaler.scale(model(x).sum()).backward()
                    scaler.step(optimizer)
                    scaler.update()
                else:
                    optimizer.zero_grad()  # new
                    model(x).sum().backward()
                    optimizer.step()
        """,
    "logged after each step": """
        for x in batches:
            optimizer.zero_grad()  # new
            model(x).sum().backward()
            optimizer.step()
            print(model.weight.grad.norm())
        print(model.bias.grad.norm())
        """,
    "logged after an accumulated step": """
        def log():
            for weight in model.parameters():
                print(weight.grad.norm())
        for i, x in enumerate(batches):
            model(x).sum().backward()
            if i % 4 == 3:
                optimizer.step()
                if i > 4:
                    log()
                optimizer.zero_grad()  # new
                print(i)
        """,
    "the optimizer is optional": """
        def run(optimizer=None):
            for x in batches:
                model(x).sum().backward()
                if optimizer is not None:
                    optimizer.step()
                    optimizer.zero_grad()  # new
        run(optimizer)
        run()
        """,
    "only one phase trains": """
        for phase in ("train", "val"):
            for x in batches:
                loss = model(x).sum()
                if phase == "train":
                    optimizer.zero_grad()  # new
                    loss.backward()
                    optimizer.step()
        """,
    "the key is chosen late": """
        optimizers = {"all": optimizer}
        for x in batches:
            model(x).sum().backward()
            name = "all"
            optimizers[name].step()
            optimizers[name].zero_grad()  # new
        """,
    "several losses in a comprehension": """
        for x in batches:
            [model(row).sum().backward() for row in x]
            optimizer.step()
            optimizer.zero_grad()  # new
        """,
    "clipped by hand, on either device": """
        for x in batches:
            x = x.cuda() if torch.version.hip else x
            optimizer.zero_grad()  # new
            model(x).sum().backward()
            for weight in model.parameters():
                weight.grad.clamp_(-1, 1)
            optimizer.step()
        """,
    "heads take turns, and the log checks": """
        heads = torch.nn.ModuleList(torch.nn.Linear(4, 1) for _ in range(2))
        optimizer = torch.optim.SGD(heads.parameters(), lr=0.1)
        for i, x in enumerate(batches):
            optimizer.zero_grad()  # new
            heads[i % 2](x).sum().backward()
            optimizer.step()
        print([each.grad.norm() for each in heads.parameters() if each.grad is not None])
        """,
    "a wrapper accumulates": """
        class Slow(torch.optim.Optimizer):
            def __init__(self, inner):
                self.inner, self.calls = inner, 0
            def step(self):
                self.calls += 1
                if self.calls % 4 == 0:
                    self.inner.step()
                    self.inner.zero_grad()  # new
        slow = Slow(optimizer)
        for x in batches:
            model(x).sum().backward()
            slow.step()
        """,
}

DECLINED = {
    "a wrapper is optional": """
        import sys
        class Noam:
            def __init__(self, inner):
                self.inner = inner
            def step(self):
                self.inner.step()
        if sys.argv[1:]:
            optimizer = Noam(optimizer)
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
        """,
    "clipped by value when backward is skipped": """
        for x in batches:
            loss = model(x).sum()
            if loss.item() > 0.1:
                loss.backward()
            torch.nn.utils.clip_grad_value_(model.parameters(), 1)
            optimizer.step()
        """,
    "each task has its own head": """
        heads = torch.nn.ModuleDict({"a": torch.nn.Linear(4, 1), "b": torch.nn.Linear(4, 1)})
        optimizer = torch.optim.SGD(heads.parameters(), lr=0.1)
        for task in ("a", "b"):
            for x in batches:
                heads[task](x).sum().backward()
                optimizer.step()
        print([each.grad.norm() for each in heads.parameters()])
        """,
    "the depth changes": """
        layers = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(3))
        optimizer = torch.optim.SGD(layers.parameters(), lr=0.1)
        for i, x in enumerate(batches):
            for layer in layers[: 3 - i % 2]:
                x = layer(x)
            x.sum().backward()
            print([each.grad.norm() for each in layers.parameters()])
            optimizer.step()
        """,
    "an earlier stage trains more weights": """
        head = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD([*model.parameters(), *head.parameters()], lr=0.1)
        head(model(batches[0])).sum().backward()
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
            print(head.weight.grad.norm())
        """,
    "a batch may have no parts": """
        for i, x in enumerate(batches):
            for row in x[: 7 - i]:
                model(row).sum().backward()
            model.weight.grad.div_(2)
            optimizer.step()
        """,
    "the scaler steps without a backward": """
        scaler = torch.amp.GradScaler("cpu")
        for i, x in enumerate(batches):
            if i != 2:
                scaler.scale(model(x).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
    "zero_grad takes an argument": """
        class Grouped(torch.optim.SGD):
            def zero_grad(self, group):
                pass
        optimizer = Grouped(model.parameters(), lr=0.1)
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
        """,
    "logged on every pass": """
        for i, x in enumerate(batches):
            model(x).sum().backward()
            if i % 4 == 3:
                optimizer.step()
            print(model.weight.grad.norm())
        """,
    "measured after the loop": """
        for i, x in enumerate(batches):
            model(x).sum().backward()
            if i % 4 == 3:
                optimizer.step()
        print(torch.nn.utils.clip_grad_norm_(model.parameters(), 1e9))
        """,
    "plotted out of sight": """
        from plots import gradient_flow
        for i, x in enumerate(batches):
            model(x).sum().backward()
            if i % 4 == 3:
                optimizer.step()
        gradient_flow(model.named_parameters())
        """,
    "read by a function with no caller": """
        def gradient_norm():
            return model.weight.grad.norm()
        for i, x in enumerate(batches):
            model(x).sum().backward()
            if i % 4 == 3:
                optimizer.step()
        """,
    "returned by a helper": """
        def update():
            optimizer.step()
            return model.weight.grad.norm()
        for x in batches:
            model(x).sum().backward()
            print(update())
        """,
    "read in the statement of backward": """
        def pull(i):
            return (model.weight * model.weight.grad.clone()).sum() if i else 0
        for i, x in enumerate(batches):
            (model(x).sum() + pull(i)).backward()
            optimizer.step()
        """,
    "heads take turns, and all are logged": """
        heads = torch.nn.ModuleList(torch.nn.Linear(4, 1) for _ in range(2))
        optimizer = torch.optim.SGD(heads.parameters(), lr=0.1)
        for i, x in enumerate(batches):
            heads[i % 2](x).sum().backward()
            optimizer.step()
        print([each.grad.norm() for each in heads.parameters()])
        """,
    "a layer is skipped at times": """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
            def forward(self, x, deep):
                x = self.first(x)
                return self.second(x) if deep else x
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for i, x in enumerate(batches):
            model(x, i < 4).sum().backward()
            print(model.second.weight.grad.norm())
            optimizer.step()
        """,
    "a weight is frozen on the way": """
        for i, x in enumerate(batches):
            if i == 4:
                model.bias.requires_grad_(False)
            model(x).sum().backward()
            print(model.bias.grad.norm())
            optimizer.step()
        """,
    "gradients live in a buffer": """
        flat = torch.zeros(4)
        model.bias.grad = flat
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
            print(flat.norm())
        """,
    "gradients are taken once": """
        model(batches[0]).sum().backward()
        gradients = [each.grad for each in model.parameters()]
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
            print([each.norm() for each in gradients])
        """,
    "the scaler steps once more": """
        scaler = torch.amp.GradScaler("cpu")
        for i, x in enumerate(batches):
            scaler.scale(model(x).sum()).backward()
            if i % 4 == 3:
                scaler.step(optimizer)
                scaler.update()
        scaler.step(optimizer)
        """,
    "an optimizer that skips steps": """
        class Slow(torch.optim.SGD):
            calls = 0
            def step(self):
                self.calls += 1
                if self.calls % 4 == 0:
                    super().step()
        optimizer = Slow(model.parameters(), lr=0.1)
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
        """,
    "an optimizer that is not set up": """
        class Plain(torch.optim.Optimizer):
            def __init__(self, weights):
                self.weights = list(weights)
            def step(self):
                for each in self.weights:
                    each.data.sub_(0.1 * each.grad)
        optimizer = Plain(model.parameters())
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
        """,
    "a second optimizer waits longer": """
        slow = torch.optim.SGD(model.parameters(), lr=0.01)
        for i, x in enumerate(batches):
            model(x).sum().backward()
            optimizer.step()
            if i % 4 == 3:
                slow.step()
        """,
    "a closure back-propagates again": """
        for x in batches:
            model(x).sum().backward()
            optimizer.step(lambda: model(-x).sum().backward())
        """,
    "the step is part of an expression": """
        for i, x in enumerate(batches):
            model(x).sum().backward()
            i % 4 == 3 and optimizer.step()
        """,
}


@pytest.mark.parametrize("body", SAFE.values(), ids=SAFE)
def test_gradients_are_cleared_where_nothing_needs_them(project, run, body):
    assert_fix(project, run, "TL501", SET_UP, body, "safe")


@pytest.mark.parametrize("body", DECLINED.values(), ids=DECLINED)
def test_no_place_is_right(project, run, body):
    assert_fix(project, run, "TL501", SET_UP, body, None)

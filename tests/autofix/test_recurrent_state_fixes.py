"""TL204: state is detached only where its form is known and nothing needs its graph any more."""

import pytest
from marked_programs import assert_fix

SET_UP = """\
import torch

batches = list(torch.randn(8, 2, 4))
model = torch.nn.GRUCell(4, 4)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
h = torch.zeros(2, 4)
"""

UNSAFE = {
    "updated on some passes": """
        for x in batches:
            if x.sum() > 0:
                h = model(x, h)
            (h + model.bias_hh[0]).sum().backward(retain_graph=True)
            h = h.detach()  # new
        """,
    "back-propagated every few steps": """
        loss = 0
        for i, x in enumerate(batches):
            h = model(x, h)
            loss = loss + x.sum() * model(x, h).sum()
            if i % 4 == 3:
                loss.backward(retain_graph=True)
                h = h.detach()  # new
                loss = 0
        """,
    "the other steps continue early": """
        model, h = torch.nn.GRU(4, 4), None
        for i, x in enumerate(batches):
            out, h = model(x, h)
            if i % 4 != 3:
                continue
            out.sum().backward(retain_graph=True)
            h = h.detach()  # new
        """,
    "masked": """
        for x in batches:
            h = model(x, h) * (x > 0)
            h.sum().backward(retain_graph=True)
            h = h.detach()  # new
        """,
    "moved": """
        for x in batches:
            h = model(x, h).to("cpu")
            h.sum().backward(retain_graph=True)
            h = h.detach()  # new
        """,
    "a pair": """
        model, state = torch.nn.LSTMCell(4, 4), None
        for x in batches:
            state = model(x, state)
            state[0].sum().backward(retain_graph=True)
            state = tuple(part.detach() for part in state)  # new
        """,
    "the model is evaluated too": """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.gru, self.memory = torch.nn.GRU(4, 4), None
            def forward(self, x):
                out, self.memory = self.gru(x, self.memory)
                self.memory = self.memory.detach()  # new
                return out
        net = Net()
        for x in batches:
            net(x).sum().backward(retain_graph=True)
        print(net(batches[0]))
        """,
}

DECLINED = {
    "stored after an occasional backward": """
        model = torch.nn.GRU(4, 4)
        for i, x in enumerate(batches):
            out, new = model(x, h)
            if i % 4 == 3:
                out.sum().backward(retain_graph=True)
            h = new
        """,
    "an occasional backward in a helper": """
        def update(loss, i):
            if i % 4 == 3:
                loss.backward(retain_graph=True)
        model = torch.nn.GRU(4, 4)
        for i, x in enumerate(batches):
            out, h = model(x, h)
            update(out.sum(), i)
        """,
    "the model keeps it between occasional backwards": """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.gru, self.memory = torch.nn.GRU(4, 4), None
            def forward(self, x):
                out, self.memory = self.gru(x, self.memory)
                return out
        net = Net()
        for i, x in enumerate(batches):
            out = net(x)
            if i % 4 == 3:
                out.sum().backward(retain_graph=True)
        """,
    "another loop unrolls the model over time": """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.gru, self.memory = torch.nn.GRU(4, 4), None
            def forward(self, x):
                out, self.memory = self.gru(x, self.memory)
                return out
        net, other = Net(), Net()
        for x in batches:
            net(x).sum().backward(retain_graph=True)
        for x in batches:
            out = other(x)
        out.sum().backward()
        """,
    "the next step hooks it": """
        h.requires_grad_()
        for x in batches:
            h.register_hook(torch.nan_to_num)
            h = model(x, h)
            h.sum().backward(retain_graph=True)
        """,
    "the next step differentiates by it": """
        h.requires_grad_()
        for x in batches:
            last, h = h, model(x, h)
            print(torch.autograd.grad(h.sum(), last, retain_graph=True))
            h.sum().backward(retain_graph=True)
        """,
    "it may still be None": """
        h = None
        for i, x in enumerate(batches):
            if i % 2:
                h = model(x, h)
            model(x, h).sum().backward(retain_graph=True)
        """,
    "its gradient is logged": """
        for x in batches:
            h = model(x, h)
            h.retain_grad()
            h.sum().backward(retain_graph=True)
            print(h.grad.norm())
        """,
    "a loss after the loop": """
        for x in batches:
            h = model(x, h)
            h.sum().backward(retain_graph=True)
        h.norm().backward()
        """,
    "a tuple from chunk": """
        state = (h, h)
        for x in batches:
            state = torch.chunk(model(x, state[0]).repeat(1, 2), 2, dim=1)
            state[1].sum().backward(retain_graph=True)
        """,
    "a tuple that grows": """
        states = (h,)
        for x in batches:
            states = states + (model(x, states[-1]),)
            states[-1].sum().backward(retain_graph=True)
        """,
    "tuple is a variable": """
        model, state = torch.nn.LSTMCell(4, 4), None
        for tuple in batches:
            state = model(tuple, state)
            state[0].sum().backward(retain_graph=True)
        """,
    "only the first state is learnt": """
        model.requires_grad_(False)
        h = torch.zeros(2, 4, requires_grad=True)
        for x in batches:
            h = model(x, h)
            h.sum().backward(retain_graph=True)
        """,
    "the model runs twice in a step": """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.gru, self.memory = torch.nn.GRU(4, 4), None
            def forward(self, x):
                out, self.memory = self.gru(x, self.memory)
                return out
        net = Net()
        for x in batches:
            net(-x)
            net(x).sum().backward(retain_graph=True)
        """,
    "the model hooks its state": """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.gru, self.memory = torch.nn.GRU(4, 4), None
            def forward(self, x):
                out, self.memory = self.gru(x, self.memory)
                self.memory.register_hook(torch.nan_to_num)
                return out
        net = Net()
        for x in batches:
            net(x).sum().backward(retain_graph=True)
        """,
}


@pytest.mark.parametrize("body", UNSAFE.values(), ids=UNSAFE)
def test_the_state_is_detached(project, run, body):
    assert_fix(project, run, "TL204", SET_UP, body, "unsafe")


@pytest.mark.parametrize("body", DECLINED.values(), ids=DECLINED)
def test_detaching_could_fail(project, run, body):
    assert_fix(project, run, "TL204", SET_UP, body, None)

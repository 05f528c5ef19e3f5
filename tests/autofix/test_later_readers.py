"""The fixes of TL507, TL508 and TL519 need every later reader to be of a harmless form."""

import pytest
from fix_outcomes import fixed

START = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n\nx = torch.randn(4, 2)\n"
NET = """\
class Net(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.blocks = [nn.Linear(2, 2) for _ in range(depth)]
        self.head = nn.Linear(2, 1)

net = Net(2)
"""
SAVE = "torch.save(net.state_dict(), 'w')\n"
LOAD = ".load_state_dict(torch.load('w'))\n"
FROZEN = """\
body, head = nn.Linear(2, 2), nn.Linear(2, 2)
for weight in head.parameters():
    weight.require_grad = False
"""


@pytest.fixture
def has_fix(project, run):
    def of(code, program):
        (safety,) = fixed(project, run, f"{START}{program}\n", code, None).safety
        return safety is not None

    return of


@pytest.mark.parametrize(
    ("change", "reader", "expected"),
    [
        ("clamp(-1, 1)", "print((x * 2 - 1).mean().item())", True),
        ("clamp(-1, 1)", "F.mse_loss(nn.Linear(2, 2)(x), x).backward()", True),
        ("clamp(-1, 1)", "nn.MSELoss()(nn.Linear(2, 2)(x), x).backward()", True),
        ("sub(1)", "F.cross_entropy(x, torch.arange(4))", True),
        ("masked_fill(x > 0, -100)", "print(x.softmax(-1) @ x.t())", True),
        ("masked_fill(x > 0, -100)", "torch.bincount(x)", False),
        ("masked_fill(x > 0, -100)", "torch.multinomial(x.softmax(-1), 1)", False),
        ("add(1)", "nn.Embedding(4, 2)(x)", False),
        ("add(1)", "nn.BCELoss()(x, x)", False),
        ("add(1)", "F.cross_entropy(torch.eye(4), x)", False),
        ("add(1)", "torch.eye(4)[x]", False),
        ("add(1)", "assert x.max() < 1", False),
        ("sub(1)", "if x.min() < 0:\n        raise ValueError", False),
        ("log()", "int(x.sum())", False),
        ("mul(nn.Parameter(torch.ones(1)))", "x.numpy()", False),
    ],
)
def test_new_values_reach_only_code_that_takes_any(has_fix, change, reader, expected):
    assert has_fix("TL507", f"for step in range(2):\n    x.{change}\n    {reader}") is expected


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("torch.optim.Adam(net.parameters())\nnn.utils.clip_grad_norm_(net.parameters(), 1)", True),
        ("torch.optim.Adam([{'params': net.parameters()}])", True),
        ("print(sum(each.numel() for each in net.parameters() if each.requires_grad))", True),
        ("for name, weight in net.named_parameters():\n    print(name, weight.shape)", True),
        ("x.to(next(net.parameters()).device).sum()", True),
        ("torch.save({'net': net.state_dict(), 'epoch': 1}, 'w')", True),
        (f"{SAVE}Net(2){LOAD}", True),
        (f"{SAVE}Net(3){LOAD}", False),
        (f"net{LOAD}{SAVE}", False),
        ("weight, bias = net.parameters()", False),
        ("list(net.parameters())[0].view(2)", False),
        ("torch.autograd.grad(x, list(net.parameters()))", False),
        ("for name, value in net.state_dict().items():\n    value.mul_(0.9)", False),
        ("for one, other in zip(net.parameters(), x):\n    one.data.copy_(other)", False),
        ("assert len(list(net.parameters())) == 2", False),
        ("nn.parallel.DistributedDataParallel(net)", False),
        ("for name in net.state_dict():\n    print({'head.bias': 1}[name])", False),
        (
            "for each in torch.optim.Adam(net.parameters()).param_groups[0]['params']:\n    each.grad.t()",
            False,
        ),
        ("net.double()", False),
    ],
)
def test_layers_are_registered_only_for_readers_of_any_weights(has_fix, reader, expected):
    assert has_fix("TL508", NET + reader) is expected


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("head(body(x)).sum().backward()", True),
        ("head.weight.norm().backward()", False),
        ("sum(each.norm() for each in head.parameters()).backward()", False),
        ("head(body(x).detach()).sum().backward()", False),
        ("with torch.no_grad():\n    y = body(x)\nhead(y).sum().backward()", False),
        ("head(body(x) if input() else x).sum().backward()", False),
        ("y = head(x)\ny.retain_grad()\nbody(y).sum().backward()", False),
        ("y = head(x)\ny.register_hook(print)\nbody(y).sum().backward()", False),
        ("y = head(x)\ntorch.autograd.grad(body(y).sum(), y)", False),
    ],
)
def test_freezing_leaves_every_gradient_that_is_asked_for(has_fix, reader, expected):
    assert has_fix("TL519", FROZEN + reader) is expected


def test_integers_are_not_turned_into_floats(has_fix):
    assert not has_fix("TL507", "for step in range(2):\n    n = torch.arange(4)\n    n.div(2)\n    x += n")


@pytest.mark.parametrize(
    ("reader", "expected"),
    [("torch.optim.Adam(net.parameters())", "unsafe"), ("weight, bias = net.parameters()", None)],
)
def test_readers_of_weights_in_another_file_have_a_say(project, run, reader, expected):
    model = START + NET.removesuffix("net = Net(2)\n")
    others = {"main.py": f"import torch\nfrom train import Net\n\nnet = Net(2)\n{reader}\n"}
    assert fixed(project, run, model, "TL508", others).safety == [expected]

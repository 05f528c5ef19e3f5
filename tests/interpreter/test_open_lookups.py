"""A look-up that cannot be followed to its end gives what its name, or the project, leaves as the answer."""

import pytest

NET = """
import torch
from torch import nn
{mark}
class {name}({base}):
    def forward(self, x):
        return {result}
"""
TRAIN = """
import argparse, importlib, re, sys, torch
{setup}
model = {made}
optimizer = torch.optim.SGD(model.parameters())
for x, y in loader:
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
"""
LOADERS = """
import importlib, pkgutil, re
class Settings(dict):
    def __getattr__(self, name):
        return self[name]
class Shared(dict):
    def __init__(self, *given, **named):
        super().__init__(*given, **named)
        self.__dict__ = self
def popping(path):
    parts = path.rsplit(".", 1)
    return getattr(importlib.import_module(parts.pop(0)), parts[0])
def joining(path):
    *folders, last = path.split(".")
    return getattr(importlib.import_module(".".join(folders)), last)
def descending(path):
    parts = re.sub("^np.", "numpy.", path).split(".")
    found = importlib.import_module(".".join(parts[:-1]))
    for part in parts[len(parts) - 1:]:
        found = getattr(found, part)
    return found
def searching(name):
    for _, stem, _ in pkgutil.iter_modules(["zoo"]):
        module = importlib.import_module("zoo." + stem)
        if hasattr(module, name):
            return getattr(module, name)
def make(*, kind, **rest):
    return joining(kind)(**rest)
"""
OPTION = "parser = argparse.ArgumentParser()\nparser.add_argument('--net', {})\nargs = parser.parse_args()\n"
DEFAULT = "from zoo import heads\n" + OPTION.format("default=NAME")
REGISTERED = "from acme import Registry\nNETS = Registry('nets')\n@NETS.register()"


def net(name, *, is_soft, mark="", base="nn.Module"):
    result = "torch.softmax(self.out(x), dim=-1)" if is_soft else "self.out(x)"
    return NET.format(name=name, mark=mark, base=base, result=result)


def project(setup, made, mark=""):
    heads = "".join(
        net(name, is_soft=name == "Soft", mark=mark) for name in ("Plain", "Soft", "Wide", "Deep")
    )
    return {
        "zoo/__init__.py": "from zoo.heads import Plain, Soft",
        "zoo/heads.py": heads,
        "loaders.py": LOADERS,
        "train.py": TRAIN.format(setup=f"from loaders import *\n{setup}", made=made),
    }


WAYS = {
    "a package that imports itself": ("import zoo", "getattr(zoo, NAME)()"),
    "popped": ("", "popping('zoo.heads.' + NAME)()"),
    "joined": ("", "joining('zoo.heads.' + NAME)()"),
    "descended": ("", "descending('zoo.heads.' + NAME)()"),
    "searched": ("", "searching(NAME)()"),
    "pydoc": ("import pydoc", "pydoc.locate('zoo.heads.' + NAME)()"),
    "attribute dict": ("c = Settings()\nc.net = Settings(kind='zoo.heads.' + NAME)", "make(**c.net)"),
    "shared __dict__": ("c = Shared({'kind': 'zoo.heads.' + NAME})", "joining(c.kind)()"),
    "default": (DEFAULT, "heads.__dict__[args.net]()"),
    "default in a path": (DEFAULT, "joining(f'zoo.heads.{args.net}')()"),
    "first choice": ("import zoo\n" + OPTION.format("choices=[NAME, 'Wide']"), "getattr(zoo, args.net)()"),
    "default key": (
        DEFAULT + "T = dict(Plain=heads.Plain, Soft=heads.Soft, Wide=heads.Wide, Deep=heads.Deep)",
        "T[args.net]()",
    ),
    "library's registry": (DEFAULT, "heads.NETS.get(args.net)()", REGISTERED),
    "timm": (DEFAULT + "import timm", "timm.create_model(args.net)", "import timm\n@timm.register_model"),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize(("name", "codes"), [("Soft", ["TL506"]), ("Plain", [])])
def test_the_class_that_the_name_stands_for_is_followed(codes_in, way, name, codes):
    setup, *rest = way
    assert codes_in(project(f"NAME = {name!r}\n{setup}", *rest), "TL506") == codes


@pytest.mark.parametrize(
    "made",
    [
        "getattr(importlib.import_module('acme.' + sys.argv[1]), 'Soft')()",
        "getattr(importlib.import_module('zoo.heads.Soft'.split('.')[n]), sys.argv[1])()",
        "getattr(heads, sys.argv[1])()",
        "acme.NETS.get('Soft')()",
    ],
)
def test_a_name_that_may_mean_something_else_picks_nothing(codes_in, made):
    assert codes_in(project("import acme\nfrom zoo import heads", made), "TL506") == []


@pytest.mark.parametrize("is_soft", [True, False])
def test_the_only_class_that_a_module_offers_is_what_any_name_picks(codes_in, is_soft):
    nets = net("Base", is_soft=not is_soft) + net("Net", is_soft=is_soft, base="Base")
    script = TRAIN.format(setup="import nets", made="getattr(nets, sys.argv[1])()")
    assert codes_in({"nets.py": nets, "train.py": script}, "TL506") == ["TL506"] * is_soft


@pytest.mark.parametrize("is_soft", [True, False])
def test_of_many_classes_of_one_name_the_one_that_they_extend_is_followed(codes_in, is_soft):
    files = {f"trials/t{n}.py": "import base\nclass Net(base.Net):\n    width = 2" for n in range(5)}
    files["base.py"] = net("Net", is_soft=is_soft)
    files["train.py"] = TRAIN.format(setup="", made="importlib.import_module(sys.argv[1]).Net()")
    assert codes_in(files, "TL506") == ["TL506"] * is_soft


@pytest.mark.parametrize(("guard", "codes"), [("if sys.argv[1]:", ["TL506"]), ("if True:", [])])
def test_an_option_that_one_branch_sets_stays_open(codes_in, guard, codes):
    script = f"""
        import sys, torch, acme
        from nets import Net
        model, options = Net(), acme.options()
        {guard}
            options.skip = True
        if not options.skip:
            torch.nn.functional.cross_entropy(model(x), y).backward()
    """
    assert codes_in({"nets.py": net("Net", is_soft=True), "train.py": script}, "TL506") == codes


@pytest.mark.parametrize("is_soft", [True, False])
def test_the_hooks_of_an_imported_module_run_on_what_the_script_gives_it(codes_in, is_soft):
    module = """
        import lightning, torch
        class Task(lightning.LightningModule):
            def __init__(self, net):
                super().__init__()
                self.net = net
            def training_step(self, batch, index):
                return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
    """
    script = "import lightning, nets, task\nlightning.Trainer().fit(task.Task(nets.Net()))"
    files = {"nets.py": net("Net", is_soft=is_soft), "task.py": module, "train.py": script}
    assert codes_in(files, "TL506") == ["TL506"] * is_soft

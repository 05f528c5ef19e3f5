"""Settings are seen through dataclasses and parsers, and a default that can be overridden is no constant."""

from textwrap import indent

import pytest

LOOP = """
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout({rate}))
optimizer = torch.optim.SGD(model.parameters())
for x in loader:
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
    model.eval()
    print(model(held_out))
"""
CLASSES = """
import dataclasses, sys, torch, tyro, fire, click, draccus, pydantic, simple_parsing, transformers
import jsonargparse, ml_collections, typer
@dataclasses.dataclass
class Net:
    rate: float = 0.0
@dataclasses.dataclass
class Config:
    net: Net = dataclasses.field(default_factory=Net)
    other: Net = dataclasses.field(default_factory=lambda: Net(0.0))
    schedule: type = torch.optim.lr_scheduler.StepLR
"""
OVERRIDDEN = {
    "tyro": ("config = tyro.cli(Config)", "config.net.rate"),
    "a factory's instance": ("config = tyro.cli(Config)", "config.other.rate"),
    "a given default": ("config = tyro.cli(Config, default=Config())", "config.net.rate"),
    "simple_parsing": ("config = simple_parsing.parse(Config)", "config.net.rate"),
    "Hugging Face": (
        "_, net = transformers.HfArgumentParser((Config, Net)).parse_args_into_dataclasses()",
        "net.rate",
    ),
    "replace": ("net = dataclasses.replace(Net(), rate=0.1)", "net.rate"),
    "replace with anything": ("net = dataclasses.replace(Net(), **changes)", "net.rate"),
    "a library's base": ("class Own(pydantic.BaseModel):\n    rate: float = 0.0", "Own(**given).rate"),
    "exec": ("rate = 0.0\nexec(open('configurator.py').read())", "rate"),
    "globals": ("rate = 0.0\nfor key in given:\n    globals()[key] = given[key]", "rate"),
    "update": ("rate = 0.0\nglobals().update(given)", "rate"),
}
FIXED = {
    "variable": ("rate = 0.0", "rate"),
    "nested default": ("config = Config()", "config.net.rate"),
    "replace": ("net = dataclasses.replace(Net(0.1), rate=0.0)", "net.rate"),
    "asdict": ("settings = dataclasses.asdict(Net())", "settings['rate']"),
    "a library's base": ("class Own(pydantic.BaseModel):\n    rate: float = 0.1", "Own(rate=0.0).rate"),
    "kept by replace": ("config = dataclasses.replace(Config(), other=None)", "config.net.rate"),
}


@pytest.mark.parametrize(("setup", "rate"), OVERRIDDEN.values(), ids=OVERRIDDEN)
def test_dropout_that_may_be_switched_on_matters(codes_in, setup, rate):
    assert codes_in({"train.py": CLASSES + setup + LOOP.format(rate=rate)}, "TL504") == ["TL504"]


@pytest.mark.parametrize(("setup", "rate"), FIXED.values(), ids=FIXED)
def test_dropout_that_stays_off_does_not(codes_in, setup, rate):
    assert codes_in({"train.py": CLASSES + setup + LOOP.format(rate=rate)}, "TL504") == []


@pytest.mark.parametrize(("call", "codes"), [("main()", ["TL504"]), ("main(0.0)", [])])
def test_a_command_gets_its_arguments_from_the_command_line(codes_in, call, codes):
    body = indent(LOOP.format(rate="rate"), "    ")
    assert (
        codes_in({"train.py": f"{CLASSES}@click.command()\ndef main(rate=0.0):{body}{call}"}, "TL504")
        == codes
    )


@pytest.mark.parametrize(
    ("decorator", "launch"),
    [
        ("", "tyro.cli(main)"),
        ("", "fire.Fire(main)"),
        ("", "fire.Fire(name='train', component=main)"),
        ("", "jsonargparse.CLI(main)"),
        ("", "jsonargparse.auto_cli(main, as_positional=False)"),
        ("@draccus.wrap()", "main()"),
    ],
)
def test_a_launched_function_gets_the_classes_that_its_settings_ship(codes_in, decorator, launch):
    loop = LOOP.format(rate=0).replace("for x", "schedule = config.schedule(optimizer, 1)\nfor x")
    script = f"{CLASSES}{decorator}\ndef main(config: Config):{indent(loop, '    ')}{launch}"
    assert codes_in({"train.py": script}, "TL503") == ["TL503"]


def test_settings_that_hold_themselves_end(codes_in):
    script = """
        import dataclasses, tyro
        @dataclasses.dataclass
        class Node:
            inner: object = dataclasses.field(default_factory=lambda: Node())
        tyro.cli(Node)
    """
    assert codes_in({"train.py": script}, "TL503") == []


@pytest.mark.parametrize(
    "setup",
    [
        "config = draccus.parse(config_path='run.yaml', config_class=Config)",
        "config = simple_parsing.parse(Config)",
        "config = jsonargparse.auto_cli(Config)",
        "config, rest = tyro.cli(Config, return_unknown_args=True)",
        "config = tyro.cli(Config, return_unknown_args=False)",
        "config, = transformers.HfArgumentParser(prog='a', dataclass_types=Config).parse_dict(given)[:1]",
        "config = ml_collections.ConfigDict({'schedule': Config.schedule})",
        "config = ml_collections.config_dict.create(schedule=Config.schedule)",
    ],
)
def test_parsed_settings_hold_the_classes_that_they_ship(codes_in, setup):
    loop = LOOP.format(rate=0).replace("for x", "schedule = config.schedule(optimizer, 1)\nfor x")
    assert codes_in({"train.py": CLASSES + setup + loop}, "TL503") == ["TL503"]


@pytest.mark.parametrize("default", ["1", "typer.Option(1, '--size')", "typer.Argument(default=1)"])
def test_typer_passes_the_default_that_an_option_declares(codes_in, default):
    script = f"""
        import torch, typer
        def main(size: int = {default}):
            model = torch.nn.Linear(2, 2).cuda()
            optimizer = torch.optim.SGD(model.parameters())
            for x in torch.utils.data.DataLoader(rows, batch_size=size):
                optimizer.zero_grad()
                model(x.cuda()).sum().backward()
                optimizer.step()
        typer.run(main)
    """
    assert codes_in({"train.py": script}, "TL603") == ["TL603"]

"""Parsing, interpolation and Hydra's composition."""

import pytest

from trainlint.sources import Source
from trainlint.sources.configurations import hydra
from trainlint.sources.configurations.interpolation import interpolated
from trainlint.sources.configurations.parsing import parse_configuration


def plain(setting):
    if isinstance(setting.value, dict):
        return {key: plain(entry) for key, entry in setting.value.items()}
    return list(map(plain, setting.value)) if isinstance(setting.value, list) else setting.value


def parsed(text, path="c.yaml"):
    return parse_configuration(Source(path, text))


def test_scalars_aliases_and_merge_keys():
    text = "base: &b {lr: 1e-3, n: 1_000, on: yes}\nrun:\n  <<: *b\n  n: '5'\n  none:\n  name: adam"
    assert plain(parsed(text))["run"] == {"lr": 0.001, "n": "5", "on": True, "none": None, "name": "adam"}


@pytest.mark.parametrize(
    ("path", "text"),
    [("c.yaml", "a: 1\nb: x"), ("c.json", '{\t"a": 1,\n\t"b": "x"}'), ("c.toml", 'a = 1\nb = "x"')],
)
def test_each_format_tells_the_line_of_a_string(path, text):
    setting = parsed(text, path)
    assert (plain(setting), setting.entries["b"].row) == ({"a": 1, "b": "x"}, 2)


def test_tags_and_placeholders_are_unknown(tmp_path):
    text = f"a: !!python/object/apply:os.mkdir ['{tmp_path}/made']\nb: ???\nc: '{{{{ name }}}}'"
    assert plain(parsed(text)) == {"a": ..., "b": ..., "c": ...}
    assert not (tmp_path / "made").exists()


DOUBLING = "k0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(30))
DEEPENING = "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(60))
UNKNOWN = {
    "broken": "a: [1",
    "template": "a: {{ name }}",
    "template block": "# {% if x %}\na: 1",
    "list": "- 1",
    "two documents": "a: 1\n---\na: 2",
    "alias of itself": "a: &a [*a]",
    "doubling aliases": DOUBLING,
    "deepening aliases": DEEPENING,
    "deep": "a: " + "[" * 5_000 + "]" * 5_000,
    "long": "a: " + "x" * 300_000,
    "control character": "a: \0",
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_a_broken_templated_or_huge_file_is_unknown(name):
    assert parsed(UNKNOWN[name]) is None


def test_interpolation():
    text = """
    n: 3
    net: {kind: Net, width: '${n}', same: '${.kind}', up: '${..n}'}
    path: models.${net.same}
    copy: ${net}
    home: ${oc.env:HOME}/x
    a: ${b}
    b: ${a}
    """
    net = {"kind": "Net", "width": 3, "same": "Net", "up": 3}
    expected = {"n": 3, "net": net, "path": "models.Net", "copy": net, "home": ..., "a": ..., "b": ...}
    assert plain(interpolated(parsed(text))) == expected


def test_doubling_references_end():
    text = "k0: x\n" + "".join(f"k{n + 1}: ['${{k{n}}}', '${{k{n}}}']\n" for n in range(40))
    assert plain(interpolated(parsed(text)))["k40"] is ...


GROUPS = {
    "train": "defaults: [_self_, model: small, {/data@valid: a}, optional local: x, experiment: null]\n"
    "model: {width: 0, depth: 0}",
    "model/small": "defaults: [base]\nwidth: 1",
    "model/large": "width: 9",
    "model/base": "width: 5\nbias: true",
    "data/a": "name: a",
    "experiment/big": "#\n# @package _global_\ndefaults: [override /model: large.yaml]\nmodel: {depth: 2}",
    "cycle": "defaults: [cycle]",
    "model/broken": "a: [",
}


def composed(primary, **overrides):
    folder = hydra.Folder({name: name for name in GROUPS}, lambda name: parsed(GROUPS[name]), GROUPS.get)
    result = hydra.compose(folder, primary, overrides)
    return result and plain(result.setting)


def test_defaults_lists_and_packages():
    assert composed("train") == {"model": {"width": 1, "depth": 0, "bias": True}, "valid": {"name": "a"}}


def test_an_experiment_overrides_a_group():
    assert composed("train", experiment="big")["model"] == {"width": 9, "depth": 2}


def test_a_cycle_or_a_broken_part_makes_the_whole_unknown():
    assert composed("cycle") is None
    assert composed("train", model="broken") is None

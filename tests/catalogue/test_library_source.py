"""`LibrarySource` on a small made-up library."""

import importlib.machinery
import sys
from textwrap import dedent

import pytest

from trainlint.frameworks.library_source.definitions import LibrarySource
from trainlint.frameworks.library_source.signatures import Signature, signatures

EXTENSION = importlib.machinery.EXTENSION_SUFFIXES[0]

ACME = {
    "acme/__init__.py": """
        import acme.optim as solvers
        from . import layers
        from .layers import *
        from .optim.sgd import sgd as descend
        from ._native import matmul
        from ._bare import checksum
        from .ping import echo
        from .random import *

        try:
            from .layers import Dense as Fast
        except ImportError:
            class Fast: ...

        Loader = None
        if has_backend():
            from .training import Trainer as Loader
        else:
            class Loader: ...

        Linear = layers.Dense
        VERSION = read_version()
        scratch = descend
        del scratch

        _BY_NAME = {"Trainer": ".training"}
        _BY_MODULE = {"training": ["Plan"]}

        def __getattr__(name):
            if name == "Point":
                from acme.training import Point
                return Point
            return load(name, _BY_NAME, _BY_MODULE)
    """,
    "acme/layers.py": """
        from typing import Generic
        from elsewhere import Tracked

        __all__ = ["Dense", "Layer"]
        __all__ += ["Wide"]

        class Layer(Generic[T]):
            def __init__(self, name=None): ...
            def save(self, path): ...
            def _run(self, inputs): ...
            __call__ = _run

        class Sized(Layer):
            def save(self, path, *, overwrite=False): ...

        class Frozen(Layer):
            @staticmethod
            def thaw(layer): ...

        @register("dense")
        class Dense(Frozen, Sized):
            @deprecated_arguments("size")
            def __init__(self, units, /, activation=None, **options): ...

        class Wide(Dense):
            def __init__(self, *arguments, **options): ...

        class Remote(Tracked, Layer): ...
    """,
    "acme/optim/__init__.py": "from .sgd import sgd",
    "acme/optim/sgd.py": """
        MOMENTUM = 0.9

        def sgd(parameters, rate): ...

        sgd = export("sgd")(sgd)
    """,
    "acme/random.py": """
        class _Generator:
            def seed(self, number): ...

        _shared = _Generator()
        seed = _shared.seed
    """,
    "acme/training.py": """
        import dataclasses
        from typing import ClassVar, NamedTuple

        class Trainer: ...

        @dataclasses.dataclass
        class Budget:
            epochs: int
            LIMIT: ClassVar[int] = 9

        @dataclasses.dataclass(frozen=True)
        class Plan(Budget):
            rate: float = 0.1

        class Point(NamedTuple):
            x: int
            y: int
    """,
    f"acme/_native{EXTENSION}": "not machine code",
    "acme/_native.pyi": """
        @overload
        def matmul(left, right): ...
        @overload
        def matmul(matrices): ...
    """,
    f"acme/_bare{EXTENSION}": "not machine code",
    "acme/array.py": "class Array: ...\nadd_methods(Array)",
    "acme/array.pyi": "class Array:\n    def item(self): ...",
    "acme/ping.py": "from .pong import echo\nfrom .pong import *",
    "acme/pong.py": "from .ping import echo\nfrom .ping import *",
    "acme/python2.py": "print 'old'",
    "acme/plugins/extra.py": "def hook(): ...",
}


def library_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))
    return LibrarySource([folder])


@pytest.fixture
def acme(tmp_path):
    return library_of(tmp_path, ACME)


@pytest.mark.parametrize(
    ("name", "defined_as", "kind"),
    [
        ("acme.layers", "acme.layers", "module"),
        ("acme.solvers", "acme.optim", "module"),
        ("acme.Dense", "acme.layers.Dense", "class"),
        ("acme.Wide", "acme.layers.Wide", "class"),
        ("acme.Linear", "acme.layers.Dense", "class"),
        ("acme.Fast", "acme.layers.Dense", "class"),
        ("acme.Loader", "acme.training.Trainer", "class"),
        ("acme.descend", "acme.optim.sgd.sgd", "function"),
        ("acme.optim.sgd", "acme.optim.sgd.sgd", "function"),
        ("acme.optim.sgd.MOMENTUM", "acme.optim.sgd.MOMENTUM", "value"),
        ("acme.Dense.save", "acme.layers.Sized.save", "function"),
        ("acme.seed", "acme.random._Generator.seed", "function"),
        ("acme.Trainer", "acme.training.Trainer", "class"),
        ("acme.Plan", "acme.training.Plan", "class"),
        ("acme.Point", "acme.training.Point", "class"),
        ("acme.matmul", "acme._native.matmul", "function"),
        ("acme.array.Array.item", "acme.array.Array.item", "function"),
        ("acme.plugins.extra.hook", "acme.plugins.extra.hook", "function"),
        ("acme.VERSION", "acme.VERSION", "value"),
        ("acme.checksum", "acme._bare.checksum", "unreadable"),
        ("acme.echo", "acme.ping.echo", "unreadable"),
        ("acme.python2", "acme.python2", "module"),
    ],
)
def test_a_name_leads_to_its_definition(acme, name, defined_as, kind):
    found = acme.find(name)
    assert (found.name, found.kind) == (defined_as, kind)


@pytest.mark.parametrize(
    "name",
    [
        "acme.Dence",
        "acme.Sized",  # not in `__all__`
        "acme._shared",
        "acme.scratch",
        "acme.Dense.fit",
        "acme.ping.silence",
        "acme.python2.old",
        "acme..layers",
        "json",  # importable, but not on the search paths
        "",
    ],
)
def test_a_name_that_the_source_does_not_show(acme, name):
    assert acme.find(name) is None


def test_re_exports_are_equal_and_know_their_file(acme, tmp_path):
    assert acme.find("acme.Linear") == acme.find("acme.layers.Dense") != acme.find("acme.Wide")
    assert acme.find("acme.Linear").path == tmp_path / "acme" / "layers.py"


def test_bases_and_methods(acme):
    def last_names(definitions):
        return [definition.name.rpartition(".")[2] for definition in definitions]

    dense = acme.find("acme.Dense")
    assert last_names(acme.bases(dense)) == ["Frozen", "Sized"]
    assert last_names(acme.mro(dense)) == ["Dense", "Frozen", "Sized", "Layer", "Generic"]
    assert sorted(acme.methods(dense)) == ["__call__", "__init__", "_run", "save", "thaw"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("acme.descend", [Signature(("parameters", "rate"))]),
        ("acme.Dense", [Signature(("units", "activation"), more_keywords=True)]),
        ("acme.Wide", [Signature(("units", "activation"), more_keywords=True)]),
        ("acme.layers.Sized", [Signature(("name",))]),
        ("acme.Dense.save", [Signature(("path",), ("overwrite",))]),
        ("acme.Dense.thaw", [Signature(("layer",))]),
        ("acme.Dense.__call__", [Signature(("inputs",))]),
        ("acme.seed", [Signature(("number",))]),
        ("acme.Plan", [Signature(("epochs", "rate"))]),
        ("acme.Point", [Signature(("x", "y"))]),
        ("acme.matmul", [Signature(("left", "right")), Signature(("matrices",))]),
        ("acme.layers.Remote", []),  # its first base may have a constructor
        ("acme.checksum", []),
    ],
)
def test_signatures(acme, name, expected):
    assert signatures(acme, acme.find(name)) == expected


def test_two_releases_of_one_library_are_kept_apart(tmp_path):
    old = library_of(tmp_path / "old", {"acme.py": "def fit(rows): ..."})
    new = library_of(tmp_path / "new", {"acme.py": "def train(rows): ..."})
    assert old.find("acme.fit") and new.find("acme.train")
    assert not old.find("acme.train") and not new.find("acme.fit")
    assert not LibrarySource([tmp_path / "new", tmp_path / "old"]).find("acme.fit")


def test_nothing_is_imported_or_run(tmp_path, monkeypatch):
    witness = tmp_path / "ran"
    tripwire = f"open({str(witness)!r}, 'w').close()\n"
    files = {name: tripwire + dedent(text) for name, text in ACME.items()}
    # Left to itself, astroid would load a compiled module of the standard library for a star import.
    files["acme/__init__.py"] += "from ._bare import *\nfrom cmath import *\nimport cmath\ncmath.x = 1\n"
    acme = library_of(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cmath", raising=False)

    assert all(map(acme.find, ["acme.Trainer", "acme.matmul", "acme.checksum", "acme._bare"]))
    assert signatures(acme, acme.find("acme.Wide"))
    assert not witness.exists()
    assert not [name for name in sys.modules if name.partition(".")[0] in ("acme", "cmath")]

    with pytest.raises((ImportError, NameError)):
        importlib.import_module("acme")
    assert witness.exists(), "the tripwire does not work"

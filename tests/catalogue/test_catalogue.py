"""Model files: their schema, when they are read, and what a catalogue makes of them."""

import pickle
import re
from dataclasses import FrozenInstanceError, replace
from pathlib import Path
from textwrap import dedent

import pytest

from trainlint.engine.cache import ResultCache
from trainlint.engine.programs import program_of
from trainlint.engine.request import Request
from trainlint.engine.results import FileResult, Inputs
from trainlint.engine.workspace import Workspace
from trainlint.frameworks import catalogue as catalogues
from trainlint.frameworks.catalogue import BUILT_IN, Catalogue
from trainlint.frameworks.library import Library
from trainlint.frameworks.reading import ModelError
from trainlint.frameworks.roles import Is, Parameter, Role, Training
from trainlint.frameworks.rows import NO_ROW
from trainlint.interpreter.values import Call

PAGE = Path(__file__).parents[2] / "docs" / "models.md"
FUNCTION = 'format = 1\n[[functions]]\nin = "acme"\nnames = "fit"\n'
ALWAYS_READ = {"python", "duck_typing"}


@pytest.fixture
def with_file(tmp_path):
    """Make a catalogue that also has a file with this text."""

    def make(text):
        (tmp_path / "acme.toml").write_text(text)
        return Catalogue((tmp_path / "acme.toml",))

    return make


@pytest.fixture
def read(monkeypatch):
    """The names of the model files that have been read."""
    names = []
    monkeypatch.setattr(catalogues, "Library", lambda path: names.append(path.stem) or Library(path))
    return names


def request_for(code, catalogue):
    files = {"train.py": dedent(code).encode()}
    return Request(
        Path("absent"), tuple(files), frozenset(files), frozenset(), overlays=files, catalogue=catalogue
    )


def follow(code, catalogue=None):
    return program_of(Workspace(request_for(code, catalogue or Catalogue())), "train.py")


def test_the_built_in_files_are_valid_and_use_every_role():
    Catalogue().check()
    written = "".join(path.read_text("utf-8") for path in BUILT_IN.glob("*.toml"))
    roles = {f"{group.__name__}.{role.name}" for group in Role.__subclasses__() for role in group}
    assert {role for role in roles if f'"{role}"' not in written} == {"Tracing.RUNS_HOOK"}


@pytest.mark.parametrize(
    ("text", "problem", "place"),
    [
        ("", "missing required field `format`", ""),
        ("format = 2", "Invalid enum value 2", "$.format"),
        ("format = ", "Invalid value", "end of document"),
        ("format = 1\nfunction = []", "unknown field `function`", ""),
        (FUNCTION + 'role = ["Training.FITS"]', "unknown field `role`", "$.functions[0]"),
        (FUNCTION + 'roles = ["Training.FIT"]', "Unknown role `Training.FIT`", "$.functions[0]"),
        (FUNCTION + 'returns = "torch.Modul"', "Unknown kind `torch.Modul`", "$.functions[0].returns"),
        (FUNCTION + 'keeps = "little"', "Invalid enum value 'little'", "$.functions[0].keeps"),
        (FUNCTION + "keeps = []", "`keeps` is empty", "$.functions[0]"),
        (FUNCTION + 'keeps = ["model"]', "`model` is not in the signature", "$.functions[0]"),
        (FUNCTION + 'parameters.epochs = "n"', "`n` is not in the signature", "$.functions[0]"),
        (FUNCTION + 'signature = "n"\nparameters.epoch = "n"', "'epoch'", "$.functions[0].parameters"),
        (FUNCTION + 'note.other = "x"', "keys of `note`", "$.functions[0]"),
        ('format = 1\n[[methods]]\nof = "any"\nnames = " "', "`names` is empty", "$.methods[0]"),
        ('format = 1\n[[methods]]\nof = "acme.X"\nnames = "a"', "Unknown kind `acme.X`", "$.methods[0].of"),
        ('format = 1\n[kinds.A]\ntitle = "a"\ntraits = ["MODEL"]', "Unknown role `MODEL`", "$.kinds"),
        ('format = 1\n[kinds.A]\ntitle = "a"\nparent = "A"', "`A` is its own ancestor", "$.kinds.A.parent"),
    ],
)
def test_an_error_names_the_file_and_the_place(with_file, text, problem, place):
    with pytest.raises(ModelError, match=rf"acme\.toml: .*{re.escape(problem)}.*{re.escape(place)}"):
        with_file(text)


def test_a_built_in_file_describes_only_its_own_package(tmp_path, monkeypatch):
    for name in ALWAYS_READ:
        (tmp_path / f"{name}.toml").write_text("format = 1")
    (tmp_path / "other.toml").write_text(FUNCTION)
    monkeypatch.setattr(catalogues, "BUILT_IN", tmp_path)
    with pytest.raises(ModelError, match=r"other\.toml: `acme` is not in `other`.*functions\[0\]\.in"):
        Catalogue().check()


@pytest.mark.parametrize(
    ("code", "libraries"),
    [
        ("import os\nprint(os.getcwd().upper())", set()),
        ("import torch\ntorch.nn.Linear(1, 1).train()", {"torch"}),
        ("import pytorch_lightning as pl\npl.LightningModule()", {"pytorch_lightning", "lightning", "torch"}),
        ("def train(optimizer):\n    optimizer.zero_grad()\n    optimizer.step()", {"torch"}),
    ],
)
def test_a_file_is_read_once_and_only_when_it_is_needed(read, code, libraries):
    follow(code)
    assert sorted(read) == sorted(ALWAYS_READ | libraries)


@pytest.mark.parametrize(
    ("name", "is_covered"),
    {
        "acme.DiceLoss": True,
        "acme.losses.dice.DiceLoss": True,
        "acme.OddLoss": False,
        "acme.DiceLosses": False,
        "acme_tools.DiceLoss": False,
    }.items(),
)
def test_a_pattern_covers_names_at_any_depth(with_file, name, is_covered):
    catalogue = with_file('format = 1\n[[functions]]\nin = "acme.**"\nnames = "*Loss"\nexcluding = "Odd*"')
    assert (catalogue.function(name) is not NO_ROW) == is_covered


def test_only_a_class_method_is_found_on_the_classes_of_its_kind():
    function = Catalogue().function
    assert function("transformers.BertForMaskedLM.from_pretrained").returns.name == "transformers.Model"
    assert function("transformers.RoFormerTokenizer.from_pretrained").returns.name == "transformers.Tokenizer"
    assert function("transformers.BertForMaskedLM.train") is NO_ROW


def test_the_digest_needs_no_file_to_be_parsed(read):
    assert (Catalogue().digest, read) == (Catalogue().digest, [])


def test_an_answer_does_not_depend_on_what_has_been_read():
    def answers(catalogue):
        row, kind = (
            catalogue.method(None, "managed_session"),
            catalogue.kind_shown_by(frozenset({"backward"})),
        )
        return (
            row.roles,
            row.returns.name,
            kind.name,
            catalogue.mentions_training(frozenset({"DataLoader"}), []),
        )

    complete = Catalogue()
    complete.check()
    assert answers(complete) == answers(Catalogue())


def test_results_are_cached_for_one_set_of_models(with_file, tmp_path):
    (tmp_path / "train.py").write_text("")
    request = Request(
        tmp_path, ("train.py",), frozenset({"train.py"}), frozenset(), cache_dir=tmp_path / "cache"
    )

    def cache_with(text):
        return ResultCache(replace(request, catalogue=with_file(text)))

    first = cache_with(FUNCTION)
    first.put(FileResult("train.py"), Inputs())
    first.save()
    assert cache_with(FUNCTION).get("train.py", explains=False) is not None
    assert cache_with(FUNCTION + 'keeps = "nothing"').get("train.py", explains=False) is None


def test_nothing_that_a_catalogue_hands_out_can_be_changed():
    catalogue = Catalogue()
    row = catalogue.function("torch.optim.Adam")
    for record, field in (catalogue, "extra"), (row, "roles"), (row.returns, "traits"):
        with pytest.raises(FrozenInstanceError):
            setattr(record, field, ())
    with pytest.raises(TypeError):
        row.parameters[Parameter.EPOCHS] = ("epochs",)


def test_a_further_file_refines_its_own_catalogue_alone_and_reaches_workers(with_file):
    text = 'format = 1\n[[methods]]\nof = "torch.Module"\nnames = "train"\nroles = ["Training.FITS"]'
    refined = pickle.loads(pickle.dumps(with_file(text))).kind("lightning.Module").method("train")
    plain = Catalogue().kind("lightning.Module").method("train")
    assert (refined.roles - plain.roles, refined.gives) == ({Training.FITS}, "receiver")


def test_patterns_cover_names_and_leave_out_the_excluded():
    catalogue = Catalogue()
    assert catalogue.function("numpy.linalg.svd").keeps == "nothing"
    assert catalogue.function("torch.nn.Mish").returns is catalogue.kind("torch.Module")
    assert catalogue.function("torch.nn.functional.one_hot").returns is None
    assert catalogue.function("torch.hub.load") is NO_ROW


def test_the_documented_example_teaches_a_library(with_file):
    catalogue = with_file(re.search(r"```toml\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])
    program = follow("import acme.optim\nacme.log.show(acme.optim.Lion(weights, 0.1))", catalogue)
    made, shown = program.events(Call)
    assert program.is_a(made, Is.OPTIMIZER)
    assert made.argument(Parameter.LEARNING_RATE).value == 0.1
    assert made.kept_arguments == [made.argument(Parameter.WEIGHTS)]
    assert (shown.keeps_nothing, shown.kept_arguments, shown.is_opaque) == (True, [], False)


def test_roles_alone_do_not_end_the_escape_of_arguments(with_file):
    [call] = follow("import acme\nacme.fit(model)", with_file(FUNCTION + 'roles = ["Training.FITS"]')).events(
        Call
    )
    assert (call.roles, call.is_opaque, call.kept_arguments) == ({Training.FITS}, True, call.arguments)


@pytest.mark.parametrize(
    ("code", "role"),
    [
        ("import keras\nkeras.Sequential().fit(x, y, 32, 7)", Parameter.EPOCHS),
        ("import keras\nkeras.Sequential().fit(x, y, nb_epoch=7)", Parameter.EPOCHS),
        ("import mindspore\nmindspore.Model(net).train(7, data)", Parameter.EPOCHS),
        ("import torch\ntorch.save(state, f=7)", Parameter.PATH),
        ("import torch\ntorch.autograd.backward(7)", Parameter.LOSS),
    ],
)
def test_an_argument_is_found_by_its_role(code, role):
    assert follow(code).events(Call)[-1].argument(role).value == 7


def test_the_receiver_can_have_a_role():
    [backward] = follow("loss.backward(gradient)").events(Call)
    assert backward.argument(Parameter.LOSS) is backward.receiver


@pytest.mark.parametrize(
    ("mentioned", "imported", "expected"),
    [
        ("backward", "", True),
        ("fit", "", True),
        ("run feed_dict", "", True),
        ("DataLoader", "torch", True),
        ("jax grad", "", True),
        ("TrainOneStepCell", "mindspore", True),
        ("grad step Adam", "torch", False),
        ("manual_backward", "pytorch_lightning", True),
        ("step update", "", False),
        ("Linear forward parameters", "torch", False),
    ],
)
def test_training_is_recognised_by_the_roles_of_the_names_in_a_file(mentioned, imported, expected):
    assert Catalogue().mentions_training(frozenset(mentioned.split()), imported.split()) is expected


def test_a_row_for_a_whole_package_can_exclude_a_name_in_a_submodule():
    catalogue = Catalogue()
    assert Training.MAKES_WEIGHTS in catalogue.function("keras.applications.vgg16.VGG16").roles
    preprocessing = catalogue.function("keras.applications.vgg16.preprocess_input")
    assert Training.MAKES_WEIGHTS not in preprocessing.roles
    assert preprocessing.returns is None

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainlint.dependencies import is_dependency_file
from trainlint.dependencies.declarations import Declarations
from trainlint.sources import Source

WHEEL = "https://example.org/cpu/torch-2.1.0%2Bcpu-cp311-cp311-linux_x86_64.whl"


def read(project, path, content):
    declarations = project({path: content})
    assert declarations.problems(path) == ()
    return declarations.in_file(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("numpy==1.26.4  # pinned\n\n# torch\n", ["numpy==1.26.4"]),
        ("jax[cuda12] >= 0.4, < 0.5", ["jax<0.5,>=0.4"]),
        ("numpy==1.26.4 \\\n    --hash=sha256:ab \\\n    --hash=sha256:cd\njax", ["numpy==1.26.4", "jax"]),
        ("numpy\\\n>=2\\", ["numpy>=2"]),
        ("# a comment does not continue \\\nnumpy", ["numpy"]),
        ("numpy<2; python_version < '3.9' --hash=sha256:ab", ["numpy<2"]),
        ("-i https://example.org/simple\n--pre\n-f wheels\n--no-binary :all:\n-e .\n.[dev]\n../lib", []),
        ("-e git+https://example.org/Theano.git@main#egg=Theano", ["Theano"]),
        ("git+git@example.org:team/tool.git\ntool-1.0.tar.gz", []),
        ("keras @ git+https://example.org/keras.git@v3", ["keras"]),
        (f"torch @ {WHEEL}", ["torch==2.1.0+cpu"]),
        (f"{WHEEL} ; sys_platform == 'linux'", ["torch==2.1.0+cpu"]),
        ("wheels\\numpy-1.26.4-cp311-cp311-win_amd64.whl", ["numpy==1.26.4"]),
        ("torch==${TORCH_VERSION}", ["torch"]),
        ("numpy=1.19.2=py37_0\n_libgcc_mutex=0.1=main", ["numpy==1.19.2.*", "_libgcc_mutex==0.1.*"]),
    ],
)
def test_requirements(project, text, expected):
    assert [*map(str, read(project, "requirements.txt", text))] == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_requirements_as_windows_saves_them(project, encoding):
    text = "# 依赖\nnumpy==1.26.4\n"
    saved = read(project, "requirements.txt", text.replace("\n", "\r\n").encode(encoding))
    assert saved == read(project, "requirements.txt", text)
    assert saved[0].place.span == (2, 0, 2, 13)


def test_pyproject_keeps_groups_and_places(project):
    found = read(
        project,
        "pyproject.toml",
        """\
        [project]
        description = '''numpy<2 is "quoted" here'''  # and "numpy<2" here
        requires-python = ">=3.10"
        dependencies = [
            "numpy<2",
        ]
        [project.optional-dependencies]
        "gpu" = ['numpy<2', "torch; os_name == \\"nt\\""]
        [dependency-groups]
        dev = [{ include-group = "lint" }, "jax"]
        """,
    )
    assert [(str(each), each.group, each.place.span) for each in found] == [
        ("python>=3.10", None, (3, 18, 3, 26)),
        ("numpy<2", None, (5, 4, 5, 13)),
        ("numpy<2", "gpu", (8, 9, 8, 18)),
        ("torch", "gpu", (8, 20, 8, 46)),
        ("jax", "dev", (10, 35, 10, 40)),
    ]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('"^1.2.3"', "<2,>=1.2.3"),
        ('"^0.4.1"', "<0.5,>=0.4.1"),
        ('"~1.2.3"', "<1.3,>=1.2.3"),
        ('"~1"', "<2,>=1"),
        ('"1.2"', "==1.2"),
        ('"1.2.*"', "==1.2.*"),
        ('"*"', ""),
        ('">= 1.2 < 1.5 || ^2"', "<1.5,>=1.2 or <3,>=2"),
        ('{ version = "2.1.0+cpu", source = "cpu" }', "==2.1.0+cpu"),
        (f'{{ url = "{WHEEL}" }}', "==2.1.0+cpu"),
        ('{ git = "https://example.org/torch.git" }', ""),
        ('[{ version = "1.9", python = "<3.9" }, { version = "2.0", python = ">=3.9" }]', "==1.9 or ==2.0"),
    ],
)
def test_poetry_ranges(project, entry, expected):
    [found] = read(project, "pyproject.toml", f"[tool.poetry.dependencies]\ntorch = {entry}\n")
    assert (str(found.versions), found.place.span[0]) == (expected, 2)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("numpy", ""),
        ("numpy=1.19", "==1.19.*"),
        ("numpy==1.19", "==1.19"),
        ("numpy = 1.19", "==1.19.*"),
        ("conda-forge::numpy=1.19.2=py37h54aff64_0", "==1.19.2.*"),
        ("numpy 1.19* py37_0", "==1.19.*"),
        ("numpy >=1.19, <2", "<2,>=1.19"),
        ("numpy>=1.19,<=1.21", "<=1.21,>=1.19"),
        ("numpy=1.19|1.21", "==1.19.* or ==1.21.*"),
        ("numpy[version='>=1.19,<2']", "<2,>=1.19"),
        ("openssl=1.1.1g=h7b6447c_0", ""),
    ],
)
def test_conda_specifications(project, spec, expected):
    [found] = read(project, "environment.yml", f"name: 训练\ndependencies:\n  - {spec}\n")
    assert (str(found.versions), found.place.span) == (expected, (3, 4, 3, 4 + len(spec)))


def test_pip_replaces_what_conda_installed(project):
    text = "dependencies:\n- pytorch=1.4\n- numpy=1.19\n- pip:\n  - torch==2.0\n  - -e .\n"
    assert [*map(str, read(project, "environment.yml", text))] == ["numpy==1.19.*", "torch==2.0"]


def test_settings_that_are_named_like_an_environment_are_ignored(project):
    assert read(project, "env.yaml", "task: {{ name }\n\tsteps: 3") == ()


@pytest.mark.parametrize(
    ("path", "text", "row"),
    [
        ("poetry.lock", '[[package]]\nname = "numpy"\nversion = "1.26.4"', 3),
        (
            "uv.lock",
            'version = 1\n[[package]]\nname = "app"\n[[package]]\nname = "numpy"\nversion = "1.26.4"',
            6,
        ),
        ("pylock.toml", '[[packages]]\nname = "numpy"\nversion = "1.26.4"', 3),
        ("Pipfile.lock", '{"default": {\n\t"numpy": {"hashes": ["a\\"b"],\n"version": "==1.26.4"}}}', 3),
    ],
)
def test_lock_files(project, path, text, row):
    [found] = read(project, path, text)
    assert (str(found), found.place.span[0]) == ("numpy==1.26.4", row)


def test_a_package_locked_twice_may_have_either_version(project):
    text = "".join(f'[[package]]\nname = "numpy"\nversion = "{each}"\n' for each in ("1.26.4", "2.1.0"))
    assert [*map(str, read(project, "uv.lock", text))] == ["numpy==1.26.4 or ==2.1.0"]


@pytest.mark.parametrize(
    ("path", "text", "row", "cause"),
    [
        ("requirements.txt", "numpy\npip install torch\nand so on", 2, "Invalid requirement"),
        ("requirements.txt", "numpy\n-r gone.txt", 2, "gone.txt: Cannot read"),
        ("pyproject.toml", '[project]\nname = "app\n', 2, "Invalid TOML"),
        ("pyproject.toml", '[project]\ndependencies = ["numpy=>1"]', 2, "Invalid requirement"),
        ("requirements.txt", "numpy\n<<<<<<< HEAD\ntorch\n=======", 2, "unresolved merge conflict"),
        ("requirements.txt", "numpy\ntorch\u200b==2.1", 2, "U+200B ZERO WIDTH SPACE"),
        ("pyproject.toml", '[project]\nname =\xa0"app"', 2, "U+00A0 NO-BREAK SPACE"),
        ("environment.yml", "name:\xa0lab\ndependencies:\n- numpy", 2, "Line 1 holds the invisible"),
        ("environment.yml", "dependencies:\n  -numpy\n  -torch", 2, "put a space after each `-`"),
        ("Pipfile.lock", "", 1, "The file is empty"),
        ("pyproject.toml", "a = " + "[" * 50_000, 1, "nested too deeply"),
        ("Pipfile.lock", '{"default":\n{', 2, "Invalid JSON"),
        ("environment.yml", "dependencies:\n  - numpy\n - torch", 3, "Invalid YAML"),
        ("environment.yml", "dependencies:\n" + "- numpy\n" * 200_000, 1, "limit of 1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_has_one_problem_that_names_the_cause(project, path, text, row, cause):
    [problem] = project({path: text}).problems(path)
    assert problem.span[0] == row
    assert cause in problem.message


def test_a_bad_line_hides_no_other(project):
    declarations = project({"requirements.txt": "Python 3.6\nnumpy==1.19"})
    assert str(declarations.declared("numpy", "train.py").versions) == "==1.19"


def test_names_of_dependency_files():
    names = ["a/requirements-dev.txt", "requirements/base.in", "conda_env.yaml", "pylock.gpu.toml"]
    others = ["notes.txt", "requirements.md", "prevent.yml", "requirements/old/list.txt"]
    assert [*filter(is_dependency_file, names + others)] == names


PIECES = [
    *"\n\\#;,|^~*=<>@[]{}\"':. -é",
    *(
        "numpy",
        "python",
        "1.2",
        "==",
        "-r ",
        "dependencies",
        "\n- ",
        "pip",
        "version",
        "python_version",
        "://",
    ),
]
OPENINGS = {
    "requirements.txt": "numpy",
    "environment.yml": "dependencies:\n- numpy",
    "pyproject.toml": "[tool.poetry.dependencies]\nnumpy = '",
    "Pipfile.lock": '{"default": {"numpy": ',
}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(OPENINGS)), st.lists(st.sampled_from(PIECES), max_size=8), st.booleans())
def test_any_text_gives_places_inside_the_file(path, pieces, closed):
    source = Source(path, OPENINGS[path] + "".join(pieces) + "'" * closed)
    declarations = Declarations([path], lambda name: source if name == path else Source(name, ""))
    declarations.declared("numpy", "train.py")
    spans = [each.place.span for each in declarations.in_file(path)]
    for span in spans + [problem.span for problem in declarations.problems(path)]:
        assert source.locate(span).end_row <= len(source.lines)

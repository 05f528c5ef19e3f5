"""Scripts and dependency files as people save them."""

import ast
import os

import pytest

from trainlint.sources import Region, parse, read_file, read_source

CLEAN = "# 训练\nif x:\n    y = '损失'; go()\n"


def problems(data, path="a.py"):
    source = read_source(path, data if isinstance(data, bytes) else data.encode())
    return [(source.locate(each.span).row, each.message) for each in parse(source).problems]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "gb18030"])
def test_encodings_and_line_ends_give_the_same_text(encoding, line_end):
    text = f"# coding: {encoding.removesuffix('-sig')}\n{CLEAN}"
    assert read_source("a.py", text.replace("\n", line_end).encode(encoding)).text == text


def test_columns_count_characters_and_only_line_ends_start_rows():
    source = read_source("a.py", f"\f\n# \u2028 \x85\n{CLEAN}".encode())
    call = parse(source).tree.body[0].body[1]
    span = (call.lineno, call.col_offset, call.end_lineno, call.end_col_offset)
    assert source.locate(span) == Region(None, 5, 15, 5, 19)
    assert source.text[slice(*source.offsets(span))] == "go()"
    assert source.span(*source.offsets(span)) == span


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("gbk"), "Line 1 is not valid UTF-8 and the file declares no other encoding"),
        (b"\n\n\n# caf\xe9\n", "Line 4 is not valid UTF-8"),
        (b"# coding: ascii\n# caf\xe9\n", "encoding"),
        (b"# coding: klingon\n", "unknown encoding: klingon"),
        (b"# coding: hex\n", "encoding declaration is wrong"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (b"x = 1\0\n", "null bytes"),
        (b"def f(:\n", "Syntax error"),
    ],
)
def test_a_file_that_cannot_be_read_has_one_problem_that_names_the_cause(data, cause):
    [(_, message)] = problems(data)
    assert cause in message


def test_a_mistake_in_python_3_is_not_blamed_on_python_2():
    assert problems('"""\nprint the loss\n"""\nprint(x y)\n')[0][1].startswith("Syntax error")


def test_warnings_of_the_parser_stay_inside(recwarn):
    assert problems("x = '\\d'\ny = 1if x else 2\n") == []
    assert not recwarn.list


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_dependency_files_are_text_and_not_python(encoding):
    source = read_source("requirements.txt", "torch>=2 ; os_name == 'nt'\r\n-e .\r\n".encode(encoding))
    assert source.text == "torch>=2 ; os_name == 'nt'\n-e .\n"
    parsed = parse(source)
    assert (ast.unparse(parsed.tree), parsed.problems) == ("", ())


def test_reading_names_what_stands_in_the_way(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "loop.py").symlink_to("loop.py")
    with open(tmp_path / "huge.py", "wb") as stream:
        stream.truncate(1 << 33)
    causes = {
        "pipe.py": "Not a regular file",
        "loop.py": "symbolic links",
        "huge.py": "limit of 5 MB",
        "absent.py": "No such file",
    }
    for path, cause in causes.items():
        [problem] = read_file(tmp_path, path, {}).problems
        assert cause in problem.message
    assert read_file(tmp_path, "pipe.py", {"pipe.py": b"x = 1"}).text == "x = 1"

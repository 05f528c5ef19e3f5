"""Tell a plain array from a sparse matrix or a data frame, which are indexed in the same way."""

import re

from trainlint.api import Program, remembered
from trainlint.api.flow import ANYTHING, Way, direct_uses, first_sources_of, is_none, sources_of
from trainlint.api.libraries import last_name, package_of, words
from trainlint.api.objects import contents_of, flattened, unpacked
from trainlint.api.roles import Is, Python, Samples
from trainlint.api.trace import (
    Api,
    Attribute,
    Call,
    Constant,
    Container,
    Element,
    Item,
    Operation,
    Tuple,
    Value,
)

# Prefixes of the functions that give plain arrays, whatever they are given.
_DENSE_MAKERS = tuple(
    words("""numpy. keras.applications. keras.datasets. keras.preprocessing.sequence.pad_sequences
    keras.utils.pad_sequences keras.utils.img_to_array sklearn.datasets.load_breast_cancer
    sklearn.datasets.load_digits sklearn.datasets.load_iris sklearn.datasets.make_""")
)
_DENSE_METHODS = words("normal numpy rand randn random standard_normal to_numpy toarray uniform")
# These give a sparse matrix or a data frame only if they get one.
_KEEP_TYPE = words("""builtins.enumerate builtins.zip numpy.reshape
    sklearn.model_selection.train_test_split tqdm.tqdm""")
_SCALERS = re.compile(r"sklearn\.preprocessing\.\w+Scaler")
_SPARSE_AXES = 2


def is_new_axis(key: Value) -> bool:
    return is_none(key) or (isinstance(key, Api) and key.qualified in ("numpy.newaxis", "tensorflow.newaxis"))


def is_dense(program: Program, batch: Value) -> bool:
    """Whether `batch` is certainly a plain array or tensor, or a list or dict of those."""

    def unless_dense(_: Program, value: Value) -> list[Value]:
        return [] if _is_made_dense(program, value) else _takes_type_from(program, value)

    return all(
        isinstance(source, (Constant, Container, Tuple)) or _is_made_dense(program, source)
        for source in first_sources_of(program, [batch], Way(unless_dense))
    )


def is_likely_dense(program: Program, batch: Value) -> bool:
    """Whether `batch` is reshaped, which no data frame can be, and its uses show that it is not sparse."""
    return not _may_be_sparse_or_frame(program, batch) and all(
        is_dense(program, array) or (Samples.RESHAPES in array.roles and _is_not_sparse(program, array))
        for array in flattened([batch])
    )


def _is_made_dense(program: Program, value: Value) -> bool:
    match value:
        case Item():  # of the other types, only SciPy's sparse arrays take a new axis
            return any(map(is_new_axis, unpacked(value.key))) and "scipy" not in _packages_behind(
                program, value
            )
        case Attribute():
            return value.attribute == "values"
        case Call(api=str()) if Samples.RESHAPES in value.roles:  # a sparse matrix stays one
            return not _may_be_sparse_or_frame(program, value)
        case Call(api=str(api)) if (
            api.startswith(_DENSE_MAKERS) and api not in _KEEP_TYPE and "as_frame" not in value.keywords
        ):
            return True
        case Call():
            return value.method in _DENSE_METHODS or program.is_a(value, Is.TENSOR)
    return False


def _takes_type_from(_: Program, value: Value) -> list[Value]:
    """The inputs that decide whether `value` is, or holds, a sparse matrix or a data frame."""
    match value:
        case Container() | Tuple():
            return contents_of(value)
        case (
            Item(base=whole)
            | Element(source=whole)
            | Attribute(base=whole, attribute="T" | "data" | "images")
        ):
            return [whole]
        case Operation():
            return value.operands
        case Call(receiver=Value() as array, method="astype" | "copy" | "flatten" | "reshape"):
            return [array]
        case Call(receiver=Call(api=str(maker))) if _SCALERS.fullmatch(maker):
            return value.arguments[:1]
        case Call() if value.api in _KEEP_TYPE:
            return value.arguments[:1] if Samples.RESHAPES in value.roles else value.arguments
    return []


def _is_not_sparse(program: Program, reshaped: Value) -> bool:
    """A sparse matrix has two axes and no `len`, and a Gym environment's `reset` and `step` give none."""
    if isinstance(reshaped, Call) and len(flattened(reshaped.arguments[bool(reshaped.api) :])) > _SPARSE_AXES:
        return True
    # What holds for one item of a list says nothing of the others, so the search stops at a list.
    same_type = Way(_takes_type_from).stopping_at(lambda value: isinstance(value, (Container, Tuple)))
    return any(
        (isinstance(source, Call) and last_name(source) in ("reset", "step")) or _has_length(program, source)
        for source in sources_of(program, [reshaped], same_type)
    )


def _may_be_sparse_or_frame(program: Program, value: Value) -> bool:
    return not _packages_behind(program, value).isdisjoint({"pandas", "scipy", "sklearn"})


def _packages_behind(program: Program, value: Value) -> set[str]:
    return set(map(package_of, sources_of(program, [value], ANYTHING)))


@remembered
def _has_length(program: Program, rows: Value) -> bool:
    return any(Python.LENGTH in use.roles for use in direct_uses(program, rows))

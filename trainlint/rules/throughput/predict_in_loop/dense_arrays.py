"""Tell a plain array from a sparse matrix or a data frame, which are indexed in the same way."""

import re

from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import direct_uses, origins, reachable
from trainlint.facts.libraries import package_of
from trainlint.facts.objects.aliases import flattened
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is, Python, Samples
from trainlint.interpreter.alternatives import is_none, stands_for
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Constant,
    Element,
    Item,
    Operation,
    Tuple,
    Value,
)

NEW_AXIS = frozenset({"numpy.newaxis", "tensorflow.newaxis"})
# Prefixes of the functions that give plain arrays, whatever they are given.
_DENSE_MAKERS = (
    "numpy.",
    "keras.applications.",
    "keras.datasets.",
    "keras.preprocessing.sequence.pad_sequences",
    "keras.utils.pad_sequences",
    "keras.utils.img_to_array",
    "sklearn.datasets.load_breast_cancer",
    "sklearn.datasets.load_digits",
    "sklearn.datasets.load_iris",
    "sklearn.datasets.make_",
)
_FRAME_KEYWORD = "as_frame"  # makes those of scikit-learn give data frames
_DENSE_METHODS = words("normal numpy rand randn random standard_normal to_numpy toarray uniform")
_DENSE_ATTRIBUTE = "values"
# These give a sparse matrix or a data frame only for one.
_KEEP_FORM = words("""builtins.enumerate builtins.zip numpy.reshape
    sklearn.model_selection.train_test_split tqdm.tqdm""")
_FORM_KEEPING_METHODS = frozenset({"astype", "copy", "flatten", "reshape"})
_DENSE_FIELDS = frozenset({"T", "data", "images"})
_SCALERS = re.compile(r"sklearn\.preprocessing\.\w+Scaler")
_SPARSE_PACKAGE = "scipy"
_OTHER_FORMS = frozenset({"pandas", _SPARSE_PACKAGE, "sklearn"})  # they make sparse matrices and frames
_OBSERVING_METHODS = frozenset({"reset", "step"})  # of an environment, whose observations are plain arrays

_SPARSE_AXES = 2


def is_dense(program: Program, batch: Value) -> bool:
    """Whether it is certainly a plain array or tensor, or a list or dict of those."""
    pending, seen = flattened([batch]), set()
    while pending:
        value = pending.pop()
        if value in seen or isinstance(value, Constant) or _is_made_dense(program, value):
            continue
        seen.add(value)
        if not (sources := _has_form_of(value)):
            return False
        pending += flattened(sources)
    return True


def _is_made_dense(program: Program, value: Value) -> bool:
    match value:
        case Item(key=key):  # only SciPy's own sparse arrays take a new axis too
            keys = key.items if isinstance(key, Tuple) else [key]
            is_sparse = any(package_of(each) == _SPARSE_PACKAGE for each in origins([value]))
            return not is_sparse and any(
                is_none(each) or (isinstance(each, Api) and each.qualified in NEW_AXIS) for each in keys
            )
        case Attribute():
            return value.attribute == _DENSE_ATTRIBUTE
        case Call(api=str()) if Samples.RESHAPES in value.roles:  # it hands a sparse matrix back as one
            return not _may_be_other_form(value)
        case Call():
            is_listed = (value.api or "").startswith(_DENSE_MAKERS) and value.api not in _KEEP_FORM
            is_frame = _FRAME_KEYWORD in value.keywords
            return (
                (is_listed and not is_frame)
                or value.method in _DENSE_METHODS
                or program.is_a(value, Is.TENSOR)
            )
    return False


def _has_form_of(value: Value) -> list[Value]:
    """The values that are sparse, or frames, whenever this one is."""
    match value:
        case Item(base=whole) | Element(source=whole):
            return [whole]
        case Operation():
            return value.operands
        case Attribute(base=whole) if value.attribute in _DENSE_FIELDS:
            return [whole]
        case Call(receiver=Value() as receiver) if value.method in _FORM_KEEPING_METHODS:
            return [receiver]
        case Call(receiver=Call(api=str(maker))) if _SCALERS.fullmatch(maker):
            return value.arguments[:1]
        case Call() if value.api in _KEEP_FORM:
            return value.arguments[:1] if Samples.RESHAPES in value.roles else value.arguments
    return []


def is_likely_dense(program: Program, batch: Value) -> bool:
    """Whether it is reshaped, which no data frame can be, and its uses show that it is not sparse either."""
    return not _may_be_other_form(batch) and all(
        is_dense(program, each) or (Samples.RESHAPES in each.roles and _is_not_sparse(program, each))
        for each in flattened([batch])
    )


def _is_not_sparse(program: Program, reshaped: Value) -> bool:
    """A sparse matrix has two axes and no `len`, and is no environment's observation."""
    if isinstance(reshaped, Call) and len(flattened(reshaped.arguments[bool(reshaped.api) :])) > _SPARSE_AXES:
        return True
    sources = reachable([reshaped], lambda each: stands_for(each) or _has_form_of(each))
    return any(_is_observation(each) or _has_length(program, each) for each in sources)


def _is_observation(value: Value) -> bool:
    name = value.method or value.api or "" if isinstance(value, Call) else ""
    return name.rpartition(".")[2] in _OBSERVING_METHODS


def _may_be_other_form(value: Value) -> bool:
    return any(package_of(each) in _OTHER_FORMS for each in origins([value]))


@remembered
def _has_length(program: Program, rows: Value) -> bool:
    return any(Python.LENGTH in use.roles for use in direct_uses(program, rows))

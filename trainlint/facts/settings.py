"""The values that a user sets before a run, and the names that code reads values by."""

from trainlint.facts.flow.dataflow import is_alias
from trainlint.facts.libraries import last_name
from trainlint.facts.library_names import words
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is
from trainlint.interpreter.values import Api, Attribute, Call, Constant, Item, Value

# The attributes in which libraries' trainers and models keep their settings.
_HOLDERS = words("args cfg config hparams")


def read_name(value: Value) -> str:
    """The attribute or key that `value` is read from, the function that it calls, or else its variable."""
    if isinstance(value, Item) and isinstance(value.key, Constant):
        return str(value.key.value)
    if isinstance(value, Call) and value.function:
        return value.function.definition.name
    if isinstance(value, Api):
        return value.qualified.rpartition(".")[2]
    return last_name(value) or value.name or ""


def tables_behind(value: Value) -> list[Value]:
    """`value` and what it is looked up in: `cfg.data` and `cfg`, for `cfg.data.get("path")`."""
    tables = []
    while not is_alias(value):
        tables.append(value)
        if isinstance(value, (Attribute, Item)):
            value = value.base
        elif isinstance(value, Call) and value.method == "get" and value.receiver:
            value = value.receiver
        else:
            break
    return tables


def is_setting(program: Program, value: Value) -> bool:
    """Whether `value` is the program's options or is read from them, as `self.hparams.seed` is."""
    return any(
        program.is_a(table, Is.OPTIONS) or (isinstance(table, Attribute) and table.attribute in _HOLDERS)
        for table in tables_behind(value)
    )

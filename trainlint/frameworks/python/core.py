"""Built-ins, decorators, iteration helpers and command-line options."""

from trainlint.frameworks.roles import Data, Is, Python
from trainlint.frameworks.table import EVERY_OBJECT, UNKNOWN_OBJECT, Kind, alias, functions

alias("builtins.range", "builtins.xrange six.moves.range six.moves.xrange past.builtins.xrange")
alias("builtins.zip", "six.moves.zip itertools.izip")
alias("tqdm", "tqdm.auto tqdm.notebook tqdm.autonotebook")

functions(
    "builtins",
    """abs all any bool callable dict divmod enumerate float format hash id int isinstance iter len list max
    min next print range repr reversed round set sorted str sum tuple type zip""",
    Python.HARMLESS,
)
functions("math logging warnings time json os.path", "*", Python.HARMLESS)
UNKNOWN_OBJECT.methods("format info debug warning", Python.HARMLESS)

functions("builtins", "range", Python.COUNTS)
functions("builtins", "enumerate", signature="iterable start")
functions("tqdm", "trange tnrange", Python.COUNTS, Python.HARMLESS)
functions("itertools", "count", Python.COUNTS_FOREVER, signature="start step")
functions("builtins", "len", Python.LENGTH)
functions("builtins", "list tuple iter", Python.SAME_ITEMS)
functions("builtins", "iter", Data.FRESH_ITERATOR)
functions("builtins", "next", Data.NEXT_ITEM)
EVERY_OBJECT.methods("next __next__", Data.NEXT_ITEM)
EVERY_OBJECT.methods("__iter__", Data.FRESH_ITERATOR)
functions("tqdm", "tqdm tqdm_notebook", Python.SAME_ITEMS, Python.HARMLESS)
functions("rich.progress", "track", Python.SAME_ITEMS, Python.HARMLESS)
functions("collections", "deque", signature="iterable maxlen")
functions("copy", "copy deepcopy", Python.COPIES, Python.HARMLESS)

for _name in ("min", "max", "int", "float", "round", "abs"):
    functions("builtins", _name, Python.NUMERIC, note=_name)
for _name in ("ceil", "floor"):
    functions("math", _name, Python.NUMERIC, note=_name)

functions("random", "shuffle", Data.SHUFFLES_IN_PLACE, Python.HARMLESS)
functions("random", "sample", Data.SHUFFLED, Data.RANDOM, Python.HARMLESS)
functions("random", "random randint randrange choice choices uniform gauss", Data.RANDOM, Python.HARMLESS)

functions("builtins", "property", Python.PROPERTY, Python.TRANSPARENT)
functions("builtins", "staticmethod", Python.STATIC_METHOD, Python.TRANSPARENT)
functions("builtins", "classmethod", Python.CLASS_METHOD, Python.TRANSPARENT)
functions("abc", "abstractmethod abstractproperty", Python.ABSTRACT, Python.TRANSPARENT)
functions("contextlib", "contextmanager", Python.TRANSPARENT)
functions("functools", "wraps", Python.TRANSPARENT)
functions("typing typing_extensions", "override final overload no_type_check", Python.TRANSPARENT)
functions("gin", "configurable", Python.TRANSPARENT)
functions("functools", "cache lru_cache cached_property", Python.CACHES, wraps="result")
functions("functools", "cached_property", Python.PROPERTY)
functions("dataclasses", "dataclass", Python.HAS_FIELDS)
functions("typing", "NamedTuple", Python.HAS_FIELDS)
functions("enum", "Enum IntEnum StrEnum", Python.ENUMERATION)
functions("builtins", "open", Python.HARMLESS)
functions("contextlib", "nullcontext suppress", Python.HARMLESS)
functions("tempfile", "*", Python.HARMLESS)
functions("builtins", "input", Python.ASKS_USER, Python.HARMLESS)
functions("builtins sys", "exit quit", Python.EXITS)
functions("pytest", "raises warns", Python.EXPECTS_FAILURE)
EVERY_OBJECT.methods("assertRaises assertRaisesRegex assertRaisesRegexp", Python.EXPECTS_FAILURE)

# They hold their arguments as attributes. With no row they stay opaque, as others may change them.
SETTINGS_CLASSES = "types.SimpleNamespace argparse.Namespace easydict.EasyDict addict.Dict munch.Munch"

OPTIONS = Kind("command-line options", Is.OPTIONS)
EVERY_OBJECT.methods("add_argument add_option", Python.DECLARES_OPTION)
EVERY_OBJECT.methods("parse_args", returns=OPTIONS)
EVERY_OBJECT.methods("parse_known_args", returns=Kind("options and the rest").holding(OPTIONS))
alias("absl.flags", "tensorflow.flags tensorflow.app.flags")
functions(
    "absl.flags",
    "DEFINE_integer DEFINE_float DEFINE_string DEFINE_bool DEFINE_boolean",
    Python.DECLARES_OPTION,
    signature="name default",
)
functions("absl.flags", "FLAGS", returns=OPTIONS)
functions("absl.app tensorflow.app", "run", Python.HARMLESS, signature="main", calls="main")

METADATA = Kind("shape, type or device", Is.METADATA)
METADATA.item = METADATA
EVERY_OBJECT.attributes("shape dtype ndim device", METADATA)

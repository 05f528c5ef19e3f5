"""Python's own numbers, clocks, random draws and output."""

from trainlint.frameworks.roles import Host
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions

functions("random", "random randint randrange choice choices sample shuffle uniform gauss", Host.DRAWS)
functions("random", "random uniform gauss", Host.GIVES_NUMBER)
functions("time", "time time_ns monotonic perf_counter process_time", Host.READS_CLOCK, Host.GIVES_NUMBER)
functions("builtins", "float", Host.GIVES_NUMBER)
functions("builtins", "abs int max min pow round", Host.KEEPS_NUMBER)
functions("math", "ceil cos exp floor log log10 log2 pow sin sqrt tanh", Host.KEEPS_NUMBER)
functions("builtins", "range", Host.COUNTS)
functions("itertools", "count", Host.COUNTS)
functions("tqdm", "trange tnrange", Host.COUNTS)
functions("builtins", "float int", Host.WAITS)
functions("builtins", "print", Host.SHOWS)
functions("logging matplotlib.pyplot", "*", Host.SHOWS)
UNKNOWN_OBJECT.methods("format info debug warning", Host.SHOWS)

# Functions and methods of progress bars and experiment trackers, whose objects are mostly out of sight.
_RECORDING = """add_histogram add_image add_images add_scalar add_scalars add_summary close log log_metric
    log_metrics print scalar set_description set_postfix set_postfix_str write"""
RECORDING_NAMES = frozenset(_RECORDING.split())
SAVING_NAMES = frozenset({"save", "save_checkpoint", "save_weights"})
PROGRESS_SETTINGS = frozenset({"total", "desc", "initial"})

# They give the same answer for Python numbers as for tensors of one element, alone or in a list.
_FOR_NUMBERS = "abs bool enumerate float format int list max min reversed sorted str sum tuple zip"
NUMBER_FUNCTIONS = frozenset(f"builtins.{name}" for name in _FOR_NUMBERS.split())
# They reach variables without the program naming them.
NAME_LOOKUPS = frozenset({"builtins.eval", "builtins.exec", "builtins.globals", "builtins.locals"})
# Their functions work out a result from their arguments, but for those that are named for files.
COMPUTING_PACKAGES = frozenset({"builtins", "einops", "itertools", "math", "numpy", "torch", "torchvision"})
LOG_FILE_NAMES = frozenset({"FileHandler", "RotatingFileHandler", "redirect_stdout"})
# Between the underscores of a call's name, they show that it may read a file or a buffer.
_READING = "fromfile genfromtxt getline getvalue load loadtxt open read readline readlines seek"
READING_WORDS = frozenset(_READING.split())
FILE_WORDS = ("dump", "file", "genfromtxt", "load", "memmap", "open", "read", "save", "write")
# The beginnings of the names of functions that accept a count of any size, or a path made from one.
TAKE_ANY_COUNT = (
    *(f"builtins.{name}" for name in ("abs", "dict", "float", "format", "int", "max", "min", "round", "str")),
    *("math.ceil", "math.cos", "math.floor", "math.sin", "os.makedirs", "os.path.join", "pathlib.Path"),
)
FOLDER_MAKERS = frozenset({"makedirs", "mkdir"})
# They give the very items of their arguments, in another collection.
_REGROUPING = "dict enumerate filter iter list next set sorted tuple zip"
REGROUPING = frozenset({"itertools.chain", *(f"builtins.{name}" for name in _REGROUPING.split())})

"""Roles of the calls that start or configure a device runtime, and of those that start processes."""

from enum import auto

from trainlint.frameworks.table import Role


class Runtime(Role):
    READS_CUDA_SETTINGS = auto()  # starts the CUDA driver, which reads the environment once
    MOVES_TO_DEVICE = auto()  # does so if its first argument, or `device`, names a GPU
    STARTS_EAGER_CONTEXT = auto()  # outside graph mode, fixes the devices and claims their memory
    STARTS_XLA = auto()  # reads XLA's settings and claims most of the memory
    CONFIGURES_CONTEXT = auto()  # raises once the eager context has started
    LIMITS_MEMORY = auto()  # or hides devices


class Processes(Role):
    STARTS = auto()  # a child gets the environment as it is then
    MAKES = auto()  # one that runs `target` between its `start` and its `join`


GPU_PREFIX = "cuda"  # of the device that `MOVES_TO_DEVICE` is given
ENVIRONMENT = "os.environ"
SETS_VARIABLE = frozenset({"os.putenv", "os.environ.setdefault", "os.environ.__setitem__"})
SETS_VARIABLES = "os.environ.update"

READ_BY_CALL: dict[str, tuple[Runtime, ...]] = {}  # environment variables, and what reads them
READ_BY_IMPORT: dict[str, tuple[str, ...]] = {}  # and those that packages read when they are imported
POSTPONES_READING: set[str] = set()  # variables that keep a check of the devices from starting the driver
MEMORY_SETTINGS: set[str] = set()  # variables, fields and keywords that keep a process off most of a GPU

READS_ENVIRONMENT = (ENVIRONMENT, "os.getenv")
HOST_DEVICE = "cpu"

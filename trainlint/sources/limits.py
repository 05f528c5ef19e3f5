"""The sizes past which input is refused. `docs/limits.md` states them."""

MEGABYTE = 1 << 20

MAX_CODE_BYTES = 5 * MEGABYTE  # a script, or the code cells of a notebook together
MAX_DEPENDENCY_BYTES = 20 * MEGABYTE
MAX_JSON_BYTES = MEGABYTE  # a larger one is data, and is not even opened
MAX_NOTEBOOK_BYTES = 200 * MEGABYTE

MAX_DEPTH = 2_000  # levels of the syntax tree; each term of a sum and each `elif` is one
MAX_BRACKETS = 200  # Python's own limit
MAX_PIECES = 3_000  # literals side by side, which is as many as LibCST reads
MAX_CHAIN = 50_000  # tokens of one expression between commas

MAX_CONFIGURATION_BYTES = MEGABYTE // 4  # a larger file is data
MAX_SETTINGS = 10_000  # values of one configuration file, with its aliases expanded
MAX_SETTING_DEPTH = 50
MAX_COMPOSED_FILES = 100  # of one Hydra configuration; also ends a cycle of defaults lists

"""How arrays come to share memory, and what overwrites one."""

# Functions, methods and attributes whose result may share memory with the array.
VIEWS = frozenset(
    {"T", "asarray", "expand_dims", "flat", "ravel", "reshape", "squeeze", "swapaxes", "transpose", "view"}
)
# They write into their first argument.
CHANGING_FUNCTIONS = frozenset(
    f"numpy.{name}"
    for name in ("add.at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
)

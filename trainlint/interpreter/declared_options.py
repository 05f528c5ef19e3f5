"""The command-line options that calls such as `parser.add_argument` declare."""

from trainlint.interpreter.values import Call, Constant


def option_name(declaration: Call) -> str | None:
    """The attribute that holds the option: `batch_size` for `add_argument("-b", "--batch-size")`."""
    keywords = declaration.keywords
    named = (
        [keywords["dest"]] if "dest" in keywords else declaration.arguments[: 1 if declaration.api else None]
    )
    spellings = [name.value for name in named if isinstance(name, Constant) and isinstance(name.value, str)]
    if not spellings:
        return None
    spelling = next((flag for flag in spellings if flag.startswith("--")), spellings[0])
    return spelling.lstrip("-").replace("-", "_")

"""The `trainlint` command: its subcommands, and how every run ends."""

import gc
import importlib
import os
import sys
from typing import Any

import click

from trainlint import __version__
from trainlint.cli import console
from trainlint.workflow.errors import UserError, did_you_mean

# Each module has a command of its own name, and is imported only when that command is wanted.
_MODULES = {
    "check": "check",
    "fix": "fix",
    "explain": "explain",
    "rule": "rule",
    "model": "model",
    "server": "server",
    "generate-shell-completion": "completion",
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:
                return None
            hint = (
                f" Did you mean `check {cmd_name}`?"
                if os.path.exists(cmd_name)
                else did_you_mean(cmd_name, _MODULES)
            )
            raise UserError(f"No such command `{cmd_name}`.{hint}")
        module = _MODULES[cmd_name]
        command: click.Command = getattr(importlib.import_module(f"trainlint.cli.{module}"), module)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click and Python, each of these would exit with 1, which means findings.
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            console.note("Interrupted.")
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it on exit
            ctx.exit(_PIPE_CLOSED)
        except (UserError, OSError) as problem:
            console.error(str(problem))
        except MemoryError:
            console.error("trainlint ran out of memory; free some, or use fewer --jobs, and run again.")
        except Exception:
            import traceback

            console.error(f"trainlint failed. This is a bug; please report it.\n{traceback.format_exc()}")
        raise click.exceptions.Exit(console.FAILURE)


@click.group("trainlint", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="trainlint %(version)s")
def app() -> None:
    """A static linter for machine-learning training code."""


def main() -> None:
    try:
        app(prog_name="trainlint")
    finally:
        gc.freeze()  # or Python would search everything for garbage on its way out

"""`trainlint generate-shell-completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, FishComplete, ZshComplete)}


@click.command("generate-shell-completion", short_help="Print the completion script for a shell.")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and rules in a shell."""
    click.echo(_SHELLS[shell](context.find_root().command, {}, "trainlint", "_TRAINLINT_COMPLETE").source())

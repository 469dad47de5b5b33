"""The `tercel` command. Its parts import what they need late, so that `--help` is quick."""

import sys

import typer

from tercel.commands import demo, remote, service, token, upkeep
from tercel.display import plain
from tercel_core.errors import TercelError

app = typer.Typer(
    help="Turn a folder of labelled images into a served model, and see where it is wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (service, upkeep, remote, demo):
    app.add_typer(group.app)
app.add_typer(token.app, name="token")


def main() -> None:
    try:
        app()
    except TercelError as error:
        sys.exit(plain(f"Error ({error.code}): {error.detail}"))

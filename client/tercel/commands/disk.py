"""The command that shows and frees the artifact store's space."""

from typing import Annotated

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.options import AsJson, print_as
from tercel.shapes import DiskUsage

app = typer.Typer()


@app.command()
def disk(
    prune: Annotated[bool, typer.Option("--prune", help="Free what no job can use.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what takes the space, and what pruning would free."""
    print_as(as_json, Client().disk(prune), _show)


def _show(usage: DiskUsage) -> None:
    rows = (
        (
            each["kind"],
            each["id"],
            each["name"],
            _size(each["bytes"]),
            _size(each["prunable_bytes"]),
        )
        for each in usage["largest"]
    )
    display.table(("kind", "id", "name", "size", "prunable"), rows)
    kinds = "".join(f", {kind} {_size(size)}" for kind, size in usage["by_kind"].items())
    display.say(f"\nIn all {_size(usage['bytes'])}{kinds}.")
    if usage["prunable_bytes"]:
        display.say(f"Free {_size(usage['prunable_bytes'])} with: tercel disk --prune")


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"

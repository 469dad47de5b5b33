"""Pretrained weights for a machine that is offline. This command needs no running service."""

from pathlib import Path
from typing import Annotated

import typer

from tercel import display
from tercel.exits import Exit
from tercel.following import note
from tercel_core.errors import TercelError

app = typer.Typer(help="Fetch pretrained weights.", no_args_is_help=True)
Target = Annotated[
    Path | None,
    typer.Option(file_okay=False, help="By default TERCEL_WEIGHTS_DIR, or else the hub's cache."),
]


@app.command()
def fetch(
    to: Target = None,
    everything: Annotated[bool, typer.Option("--all", help="Also those for a GPU.")] = False,
) -> None:
    """Fetch the weights that jobs use by default. Those that are there already are kept."""
    from tercel_core.backbones import published

    folder, has_failed = published.weights_folder(to), False
    for backbone in published.default_weights(with_gpu=everything):
        try:
            display.say(f"{backbone}: {published.fetch_default(backbone, folder)}")
        except TercelError as error:
            note(f"Error ({error.code}): {backbone}: {error}. Run this where the hub is reached.")
            has_failed = True
    if has_failed:
        raise typer.Exit(Exit.FAILED)
    if folder != published.weights_folder():
        display.say("Name this folder, or a copy of it, in each worker's TERCEL_WEIGHTS_DIR.")

"""The labelling queue in a terminal, and the watch on a served model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.datasets import DatasetId
from tercel.commands.options import AsJson, print_as
from tercel.following import note
from tercel.shapes import Capture, Imported, Queue

app = typer.Typer()
Name = Annotated[str, typer.Argument(help="A model's name.")]


@app.command()
def queue(
    dataset_id: DatasetId,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 24,
    export: Annotated[Path | None, typer.Option(help="Write them as a zip, for a tool.")] = None,
    format: Annotated[Literal["cvat", "label_studio"], typer.Option(help="That tool.")] = "cvat",
    as_json: AsJson = False,
) -> None:
    """List the unlabelled images that are most worth a label, and why."""
    if export:
        Client().export_queue(dataset_id, export, format, limit)
        note(f"Wrote {export}.")
    else:
        print_as(as_json, Client().queue(dataset_id, limit), _show_queue)


@app.command()
def import_labels(
    dataset_id: DatasetId,
    export: Annotated[Path, typer.Argument(help="CVAT for images, or Label Studio's JSON.")],
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="In CVAT, also unchanged images were looked at.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give a data set's unlabelled images the labels of a tool's export."""
    print_as(as_json, Client().import_labels(dataset_id, export, reviewed), _show_imported)


@app.command()
def capture(
    name: Name,
    share: Annotated[float | None, typer.Option(min=0, max=1, help="0 switches it off.")] = None,
    max_gb: float | None = None,
    keep_days: float | None = None,
    dataset: Annotated[str | None, typer.Option(help="The id of one to receive them.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show or change which of a model's served images are kept, to be labelled."""
    client = Client()
    now = client.capture(name)
    given = {"share": share, "max_gb": max_gb, "keep_days": keep_days, "dataset": dataset}
    if changes := {field: value for field, value in given.items() if value is not None}:
        kept = {"share": now["share"], "max_gb": now["max_gb"], "keep_days": now["keep_days"]}
        now = client.capture(
            name, kept | ({"doubtful": now["doubtful"]} if share is None else {}) | changes
        )
    print_as(as_json, now, _show_capture)


@app.command()
def drift(name: Name, as_json: AsJson = False) -> None:
    """Say whether a model's recent requests are unlike its validation images."""
    print_as(as_json, Client().drift(name), lambda found: display.say(found["detail"]))


def _show_queue(found: Queue) -> None:
    display.table(
        ["sample", "reason"], [[item["sample"], item["reason"]] for item in found["items"]]
    )
    for warning in found["warnings"]:
        display.say(warning["detail"])


def _show_imported(found: Imported) -> None:
    display.say(f"Imported {len(found['corrections'])} labels, as revision {found['revision']}.")
    for warning in found["warnings"]:
        display.say(warning["detail"])


def _show_capture(found: Capture) -> None:
    more = ", and the doubtful ones" * bool(found["doubtful"])
    is_on = f"It keeps {100 * found['share']:g}% of the served images{more}."
    display.say(is_on if found["enabled"] else "Capture is off.")
    if found["dataset"]:
        display.say(f"The data set {found['dataset']} has {found['images']} of them.")
    if found["paused"]:
        display.say(found["paused"])

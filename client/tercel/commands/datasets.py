"""The commands that look at a data set, and write it out again."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.jobs import PATH_ERRORS, STARTING_SECONDS, Upload
from tercel.commands.options import AsJson, print_as
from tercel.connection import ApiError, with_retries
from tercel.exits import Exit
from tercel.following import note, progress_bar
from tercel.shapes import Dataset, Json

app = typer.Typer()
Data = Annotated[
    Path, typer.Argument(help="A folder or an archive, here or on the service; or a data set's id.")
]
DatasetId = Annotated[str, typer.Argument(metavar="ID", help="As `tercel check` prints it.")]
Unlabelled = Annotated[bool, typer.Option("--unlabelled", help="The images have no labels yet.")]
Classes = Annotated[list[str] | None, typer.Option("--class", help="A class's name. Repeat it.")]
MOST_CLASSES = 50


@app.command()
def check(
    path: Data,
    task: Annotated[str | None, typer.Option(help="By default, it is inferred.")] = None,
    format: Annotated[str | None, typer.Option(help="One that `tercel tasks` lists.")] = None,
    group_by: Annotated[str | None, typer.Option(help="A column, or a pattern.")] = None,
    contact_sheet: Annotated[
        Path | None, typer.Option(help="Write a JPEG of samples with their labels drawn.")
    ] = None,
    findings: Annotated[Path | None, typer.Option(help="Write every affected file as CSV.")] = None,
    upload: Upload = False,
    as_json: AsJson = False,
    unlabelled: Unlabelled = False,
    classes: Classes = None,
) -> None:
    """Read a data set as a job would, and print the report. Nothing is trained."""
    client = Client()
    given = {"task": task, "format": format, "group_by": group_by}
    settings: Json = {k: v for k, v in (given | {"classes": classes}).items() if v}
    dataset = _checked(client, path, settings | ({"labelled": False} if unlabelled else {}), upload)
    print_as(as_json, dataset, partial(_show, client))
    if dataset["status"] != "ready":
        raise typer.Exit(Exit.FAILED)
    if contact_sheet:
        client.contact_sheet(dataset["id"], contact_sheet)
        note(f"Wrote {contact_sheet}.")
    if findings:
        client.download(f"/datasets/{dataset['id']}/findings", findings, format="csv")
        note(f"Wrote {findings}.")


@app.command()
def add(
    dataset_id: DatasetId,
    path: Annotated[Path | None, typer.Argument(help="A folder, an archive or an image.")] = None,
    label: Annotated[str | None, typer.Option(help="The class of all these images.")] = None,
    unlabelled: Unlabelled = False,
    classes: Classes = None,
    as_json: AsJson = False,
) -> None:
    """Upload more images to a data set, or add classes to it, as a new revision."""
    client = Client()
    if path:
        settings = {"label": label, "labelled": False if unlabelled else None, "classes": classes}
        dataset = client.add_samples(
            dataset_id, path, {k: v for k, v in settings.items() if v is not None}
        )
    elif classes:
        dataset = client.add_classes(dataset_id, classes)
    else:
        raise typer.BadParameter("give a path, or --class")
    revision, dataset = dataset["revision"], _followed(client, dataset)
    print_as(as_json, dataset, partial(_show, client))
    refusals = (f["detail"] for f in dataset["findings"] if f["code"] == "addition_left_out")
    if dataset["status"] != "ready" or any(f"revision {revision} " in each for each in refusals):
        raise typer.Exit(Exit.FAILED)


@app.command()
def export_dataset(
    dataset_id: DatasetId,
    target: Annotated[Path, typer.Argument(help="The zip to write.")],
    format: Annotated[
        str | None, typer.Option(help="class_folders, coco, yolo or mask_folders.")
    ] = None,
    revision: Annotated[int | None, typer.Option(help="By default, the latest.")] = None,
) -> None:
    """Write a data set, with its corrections and splits, as a zip."""
    Client().export_dataset(dataset_id, target, format, revision)
    display.say(f"Wrote {target}.")


def _checked(client: Client, path: Path, settings: Json, upload: bool) -> Dataset:
    if re.fullmatch("[0-9a-f]{32}", str(path)) and not path.exists():
        return _followed(client, client.check_again(str(path), settings))
    if not upload and (dataset := _by_path(client, path, settings)):
        return dataset
    with progress_bar() as show:
        show("packing", 0, "")
        dataset = client.upload(path, lambda share: show("uploading", share, ""), settings)
    return _followed(client, dataset)


def _by_path(client: Client, path: Path, settings: Json) -> Dataset | None:
    """None means that only this machine has the path, so it needs an upload."""
    source = {"path": str(path.resolve() if path.exists() else path)} | settings
    try:
        posted = with_retries(partial(client.add_dataset, source), STARTING_SECONDS)
    except ApiError as error:
        if error.code in PATH_ERRORS and path.exists():
            return None
        raise
    dataset = _followed(client, posted)
    if dataset["error"] and dataset["error"]["code"] in PATH_ERRORS and path.exists():
        client.delete_dataset(dataset["id"])
        return None
    return dataset


def _followed(client: Client, dataset: Dataset) -> Dataset:
    with progress_bar() as show:
        while dataset["status"] == "checking":
            show(dataset["progress"]["phase"], dataset["progress"]["phase_fraction"], "")
            time.sleep(0.2)
            dataset = client.dataset(dataset["id"])
    return dataset


def _show(client: Client, dataset: Dataset) -> None:
    say = display.say
    say(f"Data set {dataset['id']} ({dataset['name']}): {dataset['status']}")
    if error := dataset["error"]:
        say(f"Error ({error['code']}): {error['detail']}")
        say(f"To choose a reading: tercel check {dataset['id']} --task TASK --format FORMAT")
        return
    splits = {split: count for split, count in (dataset["splits"] or {}).items() if count}
    counts, classes = dataset["class_counts"] or {}, dataset["classes"] or []
    size = " x ".join(map(str, (dataset["sizes"] or {})["median"]))
    say(f"Read for {dataset['task']} as {dataset['format']}. The usual size is {size}.\n")
    rows = [
        [name, *(counts[split][name] if split in counts else "" for split in splits)]
        for name in classes[:MOST_CLASSES]
    ]
    display.table(["class", *splits], [*rows, ["(samples)", *splits.values()]])
    if classes[MOST_CLASSES:]:
        say(f"And {len(classes) - MOST_CLASSES} more classes.")
    if values := dataset["class_values"]:
        say("In the masks: " + ", ".join(f"{name} is {value}" for name, value in values.items()))
    for notice in (*dataset["findings"], *dataset["warnings"]):
        say(f"\n{notice['code']}: {notice['detail']}")
    say(f"\nSee the samples at {client.url}/#/datasets/{dataset['id']}/samples")
    if splits.get("unlabelled"):
        say(f"Label them at {client.url}/#/datasets/{dataset['id']}/label")

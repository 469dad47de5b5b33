"""The commands that talk to a running service at TERCEL_URL."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tercel import display
from tercel.client import Client, Json
from tercel.masks import save_masks

app = typer.Typer()
AsJson = Annotated[bool, typer.Option("--json", help="Print the route's JSON and nothing else.")]
Folder = Annotated[Path, typer.Argument(help="A folder inside one of the service's data roots.")]
Reference = Annotated[str, typer.Argument(help="A name, name@3 or a job's id.")]


@app.command()
def train(
    path: Folder,
    name: Annotated[str | None, typer.Option(help="By default, the folder's name.")] = None,
    max_minutes: Annotated[float | None, typer.Option(help="A budget of running time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model and follow the job. Ctrl-C leaves the job running."""
    _run({"name": name, "dataset": _dataset(path), "train": {"max_minutes": max_minutes}}, as_json)


@app.command()
def evaluate(model: Reference, path: Folder, as_json: AsJson = False) -> None:
    """Score a model on a labelled folder: on its test split if it has one, else on all."""
    _run({"kind": "evaluate", "model": model, "dataset": _dataset(path)}, as_json)


@app.command()
def predict(
    model: Reference,
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, readable=True)],
    masks: Annotated[
        Path | None, typer.Option(file_okay=False, help="Save segmentation masks in this folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send files to a model."""
    answer = Client().predict(model, files)
    if masks:
        save_masks(answer, files, masks)
    if as_json:
        print(json.dumps(answer))
    else:
        display.show_predictions(answer)


@app.command()
def jobs(job_id: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """List the newest jobs, or show one."""
    client = Client()
    answer = client.job(job_id) if job_id else client.jobs()
    if as_json:
        print(json.dumps(answer))
    elif job_id:
        display.show_job(answer, client.url)
    else:
        columns = ("id", "kind", "name", "status", "created_at")
        display.table(columns, ([job[column] for column in columns] for job in answer["items"]))


@app.command()
def models(name: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """List the versions of every model, or of one."""
    answer = Client().model(name) if name else Client().models()
    if as_json:
        print(json.dumps(answer))
        return
    rows = (
        (
            f"{model['name']}@{version['version']}",
            "yes" if version["version"] == model["champion"] else "",
            version["task"],
            display.scores(version["metrics"]["val"]),
        )
        for model in ([answer] if name else answer["items"])
        for version in model["versions"]
    )
    display.table(("model", "champion", "task", "validation"), rows)


def _dataset(path: Path) -> Json:
    """A path that does not exist here may still do so where the service runs."""
    return {"path": str(path.resolve() if path.exists() else path)}


def _run(spec: Json, as_json: bool) -> None:
    client = Client()
    job_id = client.submit(spec)["id"]
    typer.echo(f"Job {job_id}", err=True)
    job = display.follow(client, job_id)
    if as_json:
        print(json.dumps(job))
    else:
        display.show_job(job, client.url)
    if job["status"] != "succeeded":
        raise typer.Exit(1)

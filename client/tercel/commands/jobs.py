"""The commands that start, follow and control jobs at TERCEL_URL."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.options import AsJson, JobId, Minutes, Reference, print_as
from tercel.connection import ApiError
from tercel.exits import Exit
from tercel.following import follow, note, progress_bar
from tercel.shapes import Job, Json
from tercel_core.errors import NotFound

app = typer.Typer()
Folder = Annotated[Path, typer.Argument(help="A folder or an archive, here or on the service.")]
Upload = Annotated[bool, typer.Option("--upload", help="Even if the service has such a path.")]
# Long enough for `tercel up` to start beside this command.
STARTING_SECONDS = 15
PATH_ERRORS = ("path_outside_data_roots", "dataset_not_found")


@app.command()
def train(
    path: Folder,
    name: Annotated[str | None, typer.Option(help="By default, the folder's name.")] = None,
    max_minutes: Minutes = None,
    upload: Upload = False,
    as_json: AsJson = False,
) -> None:
    """Train a model and follow the job. Ctrl-C leaves the job running."""
    _run({"name": name, "train": {"max_minutes": max_minutes}}, path, upload, as_json)


@app.command()
def evaluate(
    model: Reference,
    path: Folder,
    split: Literal["train", "val", "test", "all"] | None = None,
    upload: Upload = False,
    as_json: AsJson = False,
) -> None:
    """Score a model on a labelled folder; by default on its test split if it has one, else all."""
    _run({"kind": "evaluate", "model": model, "split": split}, path, upload, as_json)


@app.command()
def watch(job: JobId, as_json: AsJson = False) -> None:
    """Follow a job until it ends."""
    client = Client()
    print_result(client, follow_or_detach(client, find_job(client, job)["id"]), as_json)


@app.command()
def jobs(job_id: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """List the newest jobs, or show one."""
    client = Client()
    if job_id:
        print_as(as_json, find_job(client, job_id), partial(display.show_job, client))
    else:
        print_as(as_json, client.jobs(), display.show_jobs)


@app.command()
def logs(job: JobId) -> None:
    """Print a job's log."""
    client = Client()
    display.say(client.logs(find_job(client, job)["id"]).rstrip())


def _control(action: Literal["cancel", "stop", "resume"], what: str) -> None:
    @app.command(action, help=what)
    def command(job: Annotated[str, typer.Argument()], as_json: AsJson = False) -> None:
        answer = Client().control(job, action)
        print_as(as_json, answer, lambda job: display.say(f"Job {job['id']} is {job['status']}."))


_control("stop", "End training after this step, and keep the best model.")
_control("cancel", "End a job now. It adds no model, and can be resumed.")
_control("resume", "Queue a failed or cancelled job again, from its last checkpoint.")


def find_job(client: Client, reference: str) -> Job:
    """A model's name stands for the job of its latest version."""
    if re.fullmatch("[0-9a-f]{32}", reference):
        return client.job(reference)
    name, _, number = reference.partition("@")
    versions = {str(version["version"]): version for version in client.model(name)["versions"]}
    if (number := number or [*versions][-1]) not in versions:
        raise NotFound("version_not_found", f"{name!r} has versions 1 to {len(versions)}.")
    return client.job(versions[number]["job_id"])


def follow_or_detach(client: Client, job_id: str) -> Job:
    note(f"Job {job_id}: {client.url}/#/jobs/{job_id}")
    try:
        return follow(client, job_id)
    except KeyboardInterrupt:
        note(f"The job goes on. Come back with: tercel watch {job_id}")
        note(f"Or end it with: tercel cancel {job_id}")
        raise typer.Exit(Exit.DETACHED) from None
    except ApiError:
        note(f"The job is not lost. Come back with: tercel watch {job_id}")
        raise


def print_result(client: Client, job: Job, as_json: bool) -> None:
    print_as(as_json, job, partial(display.show_job, client))
    if job["status"] != "succeeded":
        raise typer.Exit(Exit.FAILED if job["status"] == "failed" else Exit.CANCELLED)


def _run(spec: Json, path: Path, upload: bool, as_json: bool) -> None:
    client = Client()
    job = None if upload else _by_path(client, spec, path)
    if job is None:
        with progress_bar() as show:
            show("packing", 0, "")
            dataset = client.upload(path, lambda share: show("uploading", share, ""))
        posted = client.submit(spec | {"dataset": {"id": dataset["id"]}}, STARTING_SECONDS)
        job = follow_or_detach(client, posted["id"])
    print_result(client, job, as_json)


def _by_path(client: Client, spec: Json, path: Path) -> Job | None:
    """Runs the job on a path. None means that only this machine has it, so it needs an upload."""
    dataset = {"path": str(path.resolve() if path.exists() else path)}
    try:
        posted = client.submit(spec | {"dataset": dataset}, STARTING_SECONDS)
        job = follow_or_detach(client, posted["id"])
    except ApiError as error:
        if error.code in PATH_ERRORS and path.exists():
            return None
        raise
    # Only workers read the data roots, so a missing path may show only once the job has run.
    if job["error"] and job["error"]["code"] in PATH_ERRORS and path.exists():
        client.delete_job(job["id"])
        return None
    return job

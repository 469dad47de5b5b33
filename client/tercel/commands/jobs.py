"""The commands that start, follow and control jobs at TERCEL_URL."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.options import AsJson, JobId, Minutes, Reference, Search, Tags, print_as
from tercel.commands.specs import build_spec, set_field
from tercel.connection import ApiError
from tercel.exits import Exit
from tercel.following import follow, note, progress_bar
from tercel.shapes import Job, Json
from tercel_core.errors import NotFound

app = typer.Typer()
Folder = Annotated[Path, typer.Argument(help="A folder or an archive, here or on the service.")]
Upload = Annotated[bool, typer.Option("--upload", help="Even if the service has such a path.")]
FolderOrSpec = Annotated[
    Path, typer.Argument(help="A folder, an archive, or a spec in a .json file.")
]
Name = Annotated[str | None, typer.Option(help="By default, the folder's name.")]
TaskName = Annotated[str | None, typer.Option(help="By default, inferred from the layout.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", help="Any field of the spec, as in train.epochs=5.")
]
# Long enough for `tercel up` to start beside this command.
STARTING_SECONDS = 15
PATH_ERRORS = ("path_outside_data_roots", "dataset_not_found")


@app.command()
def train(
    path: FolderOrSpec,
    name: Name = None,
    max_minutes: Minutes = None,
    upload: Upload = False,
    as_json: AsJson = False,
    max_latency_ms: Annotated[
        float | None, typer.Option(help="The served model's longest time for one image.")
    ] = None,
    teacher: Annotated[str | None, typer.Option(help="A model to distil from.")] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(help="Further images to distil on; a folder or an archive.")
    ] = None,
    task: TaskName = None,
    require: Annotated[
        list[str] | None, typer.Option(help="A floor for a validation score, as in accuracy=0.9.")
    ] = None,
    settings: Settings = None,
    folds: Annotated[int | None, typer.Option(help="Also cross-validate.")] = None,
) -> None:
    """Train a model and follow the job. Ctrl-C leaves the job running."""
    flags = {"name": name, "task": task, "teacher": teacher, "max_latency_ms": max_latency_ms}
    flags |= {"folds": folds, "train.max_minutes": max_minutes}
    assignments = [*(f"require.{each}" for each in require or ()), *(settings or ())]
    spec = build_spec(path, flags, assignments)
    if unlabelled and not (spec.get("teacher") or spec.get("max_latency_ms")):  # Before an upload.
        raise typer.BadParameter("--unlabelled needs --teacher or --max-latency-ms")
    if unlabelled:
        set_field(spec, "unlabelled.path", str(unlabelled))
    _run(spec, upload, as_json)


@app.command()
def sweep(
    path: FolderOrSpec,
    name: Name = None,
    max_minutes: Annotated[float | None, typer.Option(help="For all trials together.")] = None,
    trials: Annotated[int | None, typer.Option(help="By default, as many as fit, or 12.")] = None,
    task: TaskName = None,
    settings: Settings = None,
    upload: Upload = False,
    as_json: AsJson = False,
) -> None:
    """Search for better settings than the defaults, and publish the best trial's model."""
    flags = {"kind": "sweep", "name": name, "task": task}
    search = {"search.max_minutes": max_minutes, "search.trials": trials}
    _run(build_spec(path, flags | search, settings or []), upload, as_json)


@app.command()
def evaluate(
    model: Reference,
    path: Folder,
    split: Literal["train", "val", "test", "all"] | None = None,
    upload: Upload = False,
    as_json: AsJson = False,
) -> None:
    """Score a model on a labelled folder; by default on its test split if it has one, else all."""
    spec = {"kind": "evaluate", "model": model, "split": split, "dataset": {"path": str(path)}}
    _run(spec, upload, as_json)


@app.command()
def batch(
    model: Reference,
    path: Annotated[Path, typer.Argument(help="A folder, an archive or a video.")],
    output: Annotated[
        Path | None, typer.Option(file_okay=False, help="Save its files here.")
    ] = None,
    frames_per_second: Annotated[float | None, typer.Option(help="By default, all.")] = None,
    draw: Annotated[bool, typer.Option("--draw", help="Copy videos with the answers.")] = False,
    upload: Upload = False,
    as_json: AsJson = False,
) -> None:
    """Run a model over images and videos as a job, which survives a crash."""
    spec = {"kind": "predict", "model": model, "dataset": {"path": str(path)}}
    job = _run(
        spec | {"frames_per_second": frames_per_second, "draw": draw or None}, upload, as_json
    )
    if output and job["output"]:
        output.mkdir(parents=True, exist_ok=True)
        for url in job["output"]["files"]:
            Client().download(url, output / Path(unquote(url)).name)


@app.command()
def watch(job: JobId, as_json: AsJson = False) -> None:
    """Follow a job until it ends."""
    client = Client()
    print_result(client, follow_or_detach(client, find_job(client, job)["id"]), as_json)


@app.command()
def jobs(
    job_id: Annotated[str | None, typer.Argument()] = None,
    as_json: AsJson = False,
    search: Search = None,
    tag: Tags = None,
) -> None:
    """List the newest jobs, or show one."""
    client = Client()
    if job_id:
        print_as(as_json, job := find_job(client, job_id), partial(display.show_job, client))
        for warning in () if as_json else job["warnings"]:
            display.say(f"Warning ({warning['code']}): {warning['detail']}")
    else:
        print_as(as_json, client.jobs(search=search, tags=tag or ()), display.show_jobs)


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
        raise NotFound("version_not_found", f"{name!r} has the versions {', '.join(versions)}.")
    try:
        return client.job(versions[number]["job_id"])
    except ApiError as error:
        if error.code != "job_not_found":
            raise
        return client.version_job(name, int(number))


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


def _run(spec: Json, upload: bool, as_json: bool) -> Job:
    """Each source goes by its path, and is uploaded if only this machine turns out to have it."""
    client, paths = Client(), dict[str, Path]()
    for field in ("dataset", "unlabelled"):
        match spec.get(field):
            case {"path": str(named)}:
                paths[field] = path = Path(named)
                spec[field]["path"] = str(path.resolve() if path.exists() else path)

    def send(field: str) -> None:
        del spec[field]["path"]
        spec[field] |= _uploaded(client, paths.pop(field))

    for field in list(paths) if upload else ():
        send(field)
    while isinstance(outcome := _follow_new(client, spec, paths), str):
        send(outcome)
    print_result(client, outcome, as_json)
    return outcome


def _follow_new(client: Client, spec: Json, paths: dict[str, Path]) -> Job | str:
    """The ended job, or else the field whose path needs an upload."""
    try:
        job = follow_or_detach(client, client.submit(spec, STARTING_SECONDS)["id"])
    except ApiError as error:
        if field := _unseen_field(error.code, error.detail, paths):
            return field
        raise
    # Only workers read the data roots, so a missing path may show only once the job has run.
    if (failure := job["error"]) and (
        field := _unseen_field(failure["code"], failure["detail"], paths)
    ):
        client.delete_job(job["id"])
        return field
    return job


def _unseen_field(code: str, detail: str, paths: dict[str, Path]) -> str | None:
    field = "unlabelled" if detail.startswith("unlabelled") else "dataset"
    return field if code in PATH_ERRORS and field in paths and paths[field].exists() else None


def _uploaded(client: Client, path: Path) -> Json:
    with progress_bar() as show:
        show("packing", 0, "")
        return {"id": client.upload(path, lambda share: show("uploading", share, ""))["id"]}

"""The review loop in a terminal: mistakes, suspect labels, corrections, and training again."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.jobs import find_job, follow_or_detach, print_result
from tercel.commands.options import AsJson, JobId, Minutes, print_as
from tercel.connection import ApiError, route
from tercel.following import note
from tercel.report import report_page
from tercel.shapes import Decision, LabelIssue, Revised
from tercel.tasks import task_of

app = typer.Typer()
AsCsv = Annotated[bool, typer.Option("--csv", help="Print every row as CSV.")]
MOST_ROWS = 10_000
Limit = Annotated[int, typer.Option(min=1, max=MOST_ROWS)]


@app.command()
def mistakes(
    job: JobId,
    truth: str | None = None,
    prediction: str | None = None,
    kind: Annotated[str | None, typer.Option(help="Such as missed or spurious.")] = None,
    weak_slice: Annotated[str | None, typer.Option("--slice", help="Such as dark.")] = None,
    limit: Limit = 50,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """List a job's bad cases, the worst first."""
    client = Client()
    found = find_job(client, job)
    wanted: Any = {"truth": truth, "prediction": prediction, "kind": kind, "slice": weak_slice}
    path = route("jobs", found["id"], "bad-cases")
    show = partial(display.show_bad_cases, task_of(client, found["task"]))
    _print_list(client, path, as_csv, as_json, show, limit=limit, **wanted)


@app.command()
def suspects(job: JobId, limit: Limit = 50, as_csv: AsCsv = False, as_json: AsJson = False) -> None:
    """List the labels that are probably wrong."""
    client = Client()
    path = route("jobs", find_job(client, job)["id"], "label-issues")
    _print_list(client, path, as_csv, as_json, display.show_label_issues, limit=limit)


@app.command()
def correct(
    job: JobId,
    samples: Annotated[list[str] | None, typer.Argument(help="Paths inside the data set.")] = None,
    label: Annotated[str | None, typer.Option(help="Give them this class.")] = None,
    exclude: Annotated[bool, typer.Option("--exclude", help="Leave them out.")] = False,
    confirm: Annotated[bool, typer.Option("--confirm", help="Their labels are right.")] = False,
    accept_above: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Accept suggestions from this score; theirs, or all."),
    ] = None,
    undo: Annotated[int | None, typer.Option(help="The id of a correction.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store decisions about a job's samples. No file is changed."""
    names = samples or []
    if sum([label is not None, exclude, confirm, accept_above is not None, undo is not None]) != 1:
        raise typer.BadParameter(
            "give one of --label, --exclude, --confirm, --accept-above, --undo"
        )
    if not names and accept_above is None and undo is None:
        raise typer.BadParameter("name the samples")
    client = Client()
    job_id = find_job(client, job)["id"]
    dataset_id = client.dataset_of(job_id)["id"]
    if undo is not None:
        print_as(as_json, client.undo(dataset_id, undo), _show_revision)
        return
    if accept_above is None:
        action: Any = "exclude" if exclude else "confirm" if confirm else "relabel"
        decisions = [Decision(sample=name, action=action, label=label) for name in names]
    else:
        issues = (i for i in client.label_issues(job_id) if i["sample"] in names or not names)
        decisions = [accepting(issue) for issue in issues if issue["score"] >= accept_above]
    print_as(as_json, client.correct(dataset_id, decisions), _show_revision)


@app.command()
def corrections(job: JobId, as_csv: AsCsv = False, as_json: AsJson = False) -> None:
    """List the corrections of a job's data set."""
    client = Client()
    dataset_id = client.dataset_of(find_job(client, job)["id"])["id"]
    path = route("datasets", dataset_id, "corrections")
    _print_list(client, path, as_csv, as_json, display.show_corrections, limit=MOST_ROWS)


@app.command()
def retrain(job: JobId, max_minutes: Minutes = None, as_json: AsJson = False) -> None:
    """Train as a job did, on its corrected data, and compare the result with the champion."""
    client = Client()
    done = follow_or_detach(client, client.retrain(find_job(client, job)["id"], max_minutes)["id"])
    print_result(client, done, as_json)
    if not as_json and done["model"] and done["model"]["version"] != 1:
        with suppress(ApiError):  # The promotion has said why the two cannot be compared.
            comparison = client.compare(done["name"], b=done["model"]["version"])
            display.say("")
            display.show_comparison(comparison)


@app.command()
def report(
    job: JobId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="Default: report-ID.html.")
    ] = None,
) -> None:
    """Write one HTML file with a job's scores, curves and mistakes, to send to a colleague."""
    client = Client()
    found = find_job(client, job)
    output = output or Path(f"report-{found['id'][:8]}.html")
    output.write_text(report_page(client, found), "utf-8")
    display.say(str(output))


def accepting(issue: LabelIssue) -> Decision:
    """The decision that accepts a suggestion. Masks cannot be edited, so those are excluded."""
    if issue["kind"] == "disputed_mask":
        return Decision(sample=issue["sample"], action="exclude")
    action: Any = "accept_box" if issue["box"] else "relabel"
    return Decision(
        sample=issue["sample"], action=action, label=issue["suggested"], box=issue["box"]
    )


def _show_revision(revised: Revised) -> None:
    display.show_corrections(revised["corrections"])
    display.say(f"The data set is at revision {revised['revision']}. `tercel retrain` uses it.")


def _print_list(
    client: Client,
    path: str,
    as_csv: bool,
    as_json: bool,
    show: Callable[[Any], None],
    **query: Any,
) -> None:
    content = client.fetch(path, format="csv" if as_csv else "json", **query)
    if not as_csv:
        print_as(as_json, page := json.loads(content), lambda page: show(page["items"]))
        if page["next"]:
            note("There are more. --csv prints them all.")
    elif sys.stdout.isatty():
        display.say(content.decode("utf-8-sig").replace("\r\n", "\n"))
    else:
        sys.stdout.buffer.write(content)

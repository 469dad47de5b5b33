"""The review loop in a terminal: mistakes, suspect labels, corrections, and training again."""

import json
import math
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
from tercel.exits import Exit
from tercel.following import note
from tercel.report import kept_by, report_page
from tercel.shapes import Decision, Job, Revised
from tercel.tasks import task_of

app = typer.Typer()
AsCsv = Annotated[bool, typer.Option("--csv", help="Print every row as CSV.")]
MOST_ROWS = 10_000
ExpectedRevision = Annotated[
    int | None,
    typer.Option(min=0, help="The revision that you saw. Refused if the samples changed since."),
]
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
    expected_revision: ExpectedRevision = None,
    as_json: AsJson = False,
    add_tag: Annotated[str | None, typer.Option(help="Give them this tag too.")] = None,
    remove_tag: Annotated[str | None, typer.Option(help="Take this tag from them.")] = None,
    value: Annotated[float | None, typer.Option(help="Give them this number.")] = None,
) -> None:
    """Store decisions about a job's samples. No file is changed."""
    names = samples or []
    labels = {"relabel": label, "add_tag": add_tag, "remove_tag": remove_tag}
    asked = labels | {"set_value": value, "exclude": exclude or None, "confirm": confirm or None}
    actions: list[Any] = [action for action, given in asked.items() if given is not None]
    if len(actions) + (accept_above is not None) + (undo is not None) != 1:
        raise typer.BadParameter(
            "give one of --label, --add-tag, --remove-tag, --value, --exclude, --confirm, "
            "--accept-above, --undo"
        )
    if not names and accept_above is None and undo is None:
        raise typer.BadParameter("name the samples")
    client = Client()
    found = find_job(client, job)
    dataset_id = client.dataset_of(found["id"])["id"]
    if undo is not None:
        revised = client.undo(dataset_id, undo, expected_revision)
    elif accept_above is not None:
        revised = client.accept_suggestions(
            found["id"], accept_above, samples or None, expected_revision
        )
    else:
        action, label = actions[0], labels.get(actions[0])
        decisions = [Decision(sample=n, action=action, label=label, value=value) for n in names]
        shown = found["spec"]["dataset"].get("revision", 0)
        revised = client.correct(dataset_id, decisions, expected_revision, shown)
    print_as(as_json, revised, _show_revision)


@app.command()
def undo(
    job: JobId,
    revision: Annotated[int | None, typer.Option(min=1, help="By default, the latest.")] = None,
    expected_revision: ExpectedRevision = None,
    as_json: AsJson = False,
) -> None:
    """Take back all that the latest `correct`, or action in the dashboard, decided."""
    client = Client()
    dataset_id = client.dataset_of(find_job(client, job)["id"])["id"]
    print_as(as_json, client.undo_revision(dataset_id, revision, expected_revision), _show_revision)


@app.command()
def decisions(job: JobId, as_csv: AsCsv = False, as_json: AsJson = False) -> None:
    """List what now holds for each corrected sample of a job's data set."""
    client = Client()
    path = route("jobs", find_job(client, job)["id"], "decisions")
    if as_csv or as_json:
        _print_list(client, path, as_csv, as_json, display.show_decisions, limit=MOST_ROWS)
        return
    page = json.loads(client.fetch(path, limit=MOST_ROWS))
    display.show_decisions(page["items"])
    more = " There are more; --csv prints them all." if page["next"] else ""
    display.say(f"The data set is at revision {page['revision']}.{more}")


@app.command()
def corrections(job: JobId, as_csv: AsCsv = False, as_json: AsJson = False) -> None:
    """List the log of corrections of a job's data set, with their ids."""
    client = Client()
    dataset_id = client.dataset_of(find_job(client, job)["id"])["id"]
    path = route("datasets", dataset_id, "corrections")
    _print_list(client, path, as_csv, as_json, display.show_corrections, limit=MOST_ROWS)


@app.command()
def retrain(
    job: JobId,
    max_minutes: Minutes = None,
    as_json: AsJson = False,
    if_revised: Annotated[
        bool, typer.Option("--if-revised", help="Do nothing unless the data has a later revision.")
    ] = False,
    require_promotion: Annotated[
        bool, typer.Option("--require-promotion", help="Exit with 5 if the champion stays.")
    ] = False,
) -> None:
    """Train as a job did, on its data's latest revision. The better model becomes the champion."""
    client = Client()
    found = find_job(client, job)
    revision = found["spec"]["dataset"].get("revision", 0)
    if if_revised and _latest_revision(client, found) <= revision:
        note(f"Nothing is trained, as job {found['id']} had the latest revision, {revision}.")
        print_as(as_json, found, lambda _: None)
        return
    if version := kept_by(found):
        started = client.retrain_version(*version, max_minutes)
    else:
        started = client.retrain(found["id"], max_minutes)
    done = follow_or_detach(client, started["id"])
    print_result(client, done, as_json)
    if not as_json and done["model"] and done["model"]["version"] != 1:
        with suppress(ApiError):  # The promotion has said why the two cannot be compared.
            comparison = client.compare(done["name"], b=done["model"]["version"])
            display.say("")
            display.show_comparison(comparison)
    promotion = done["model"] and done["model"]["promotion"]
    if require_promotion and not (promotion and promotion["promoted"]):
        raise typer.Exit(Exit.NOT_PROMOTED)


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


def _latest_revision(client: Client, job: Job) -> float:
    """A deleted job that never had a data set cannot tell, until it has been retrained once."""
    if not job.get("is_deleted"):
        return client.dataset_of(job["id"])["revision"]
    return client.dataset(job["dataset_id"])["revision"] if job["dataset_id"] else math.inf


def _show_revision(revised: Revised) -> None:
    display.show_corrections(revised["corrections"])
    if revised["unchanged"] or not revised["corrections"]:
        changed = len(revised["corrections"]) - revised["unchanged"]
        display.say(f"{changed} changed, and {revised['unchanged']} were so already.")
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

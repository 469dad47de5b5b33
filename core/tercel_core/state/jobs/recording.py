"""Applies a run's events to its job."""

from urllib.parse import quote

from sqlalchemy.orm import Session

from tercel_core.spec import events
from tercel_core.spec.metrics import merit
from tercel_core.spec.results import SAMPLES_FILE, BadCase
from tercel_core.spec.review import REVIEW_FILE
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import history
from tercel_core.state.jobs.claims import has_published
from tercel_core.state.storage.keys import attempt_key, job_key
from tercel_core.state.tables import Job, Json

METRIC_SLOTS = {"train": "train", "val": "latest_val"}
CURVE_MARKS = 4
# The run of a parent job is that of plain training, which knows none of these.
OF_A_PARENT = ("kind", "search", "folds")
POSITION = ("epoch", "epochs", "step", "steps", "fraction")


def record(session: Session, job: Job, event: events.Event) -> None:
    data, step = event.model_dump(mode="json"), None
    folder = attempt_key(job.id, job.attempt)
    match event:
        case events.Warned():
            history.add_warning(session, job, data["warning"])
            return
        case events.Pinned():
            job.spec = {**job.spec, "dataset": event.dataset.model_dump(exclude_none=True)}
            datasets.update_from_check(session, job)
        case events.Resolved():
            own = {name: job.spec[name] for name in OF_A_PARENT if name in job.spec}
            job.spec, job.classes, job.splits = event.spec | own, event.classes, event.splits
            job.review = None
            job.task, job.samples = event.spec["task"], f"{folder}/{SAMPLES_FILE}"
        case events.Resumed() if not has_published(job):  # Else the history is final.
            history.forget_after(session, job, event.step)
            job.candidates = job.candidates if event.step >= 0 else []
        case events.Compared():
            job.candidates, step = data["candidates"], 0  # Forgotten only if the run starts over.
        case events.Progressed():
            job.progress = data["progress"] = _with_position(job, data["progress"])
            _note_curve(job)
            if job.kind == "predict":  # Its steps are the frames that are saved.
                _note_progress(job, event.progress.step)
        case events.Measured():
            # A checkpoint replays rows that were in doubt, as does a commit that seemed to fail.
            if history.has_measured(session, job, event.step, event.split):
                return
            _note_progress(job, event.step)
            job.metrics = {**job.metrics, METRIC_SLOTS[event.split]: event.values}
            step = event.step
        case events.Previewed():
            data["image_url"], step = _picture_url(job, event.image_url), event.step
        case events.Improved():
            job.best, job.bundle = data["best"], f"{folder}/{event.bundle}"
            job.metrics = {**job.metrics, "val": event.scores}
            job.bad_cases = data["bad_cases"] = _with_urls(job, event.bad_cases)
            step = event.best.step
            del data["bundle"]
        case events.Scored():
            job.metrics = {**job.metrics, event.split: event.scores}
            if event.bad_cases is not None:
                job.bad_cases = data["bad_cases"] = _with_urls(job, event.bad_cases)
        case events.Reviewed():
            job.review = data["review"] | {"file": f"{folder}/{REVIEW_FILE}"}
            cases = (case.located(f"/jobs/{job.id}/") for case in event.bad_cases)
            job.bad_cases = data["bad_cases"] = [case.model_dump(mode="json") for case in cases]
        case events.Verified():
            job.verification = data["verification"]
    history.append(session, job, data, step)


def artifact_url(job_id: str, name: str) -> str:
    return f"/jobs/{job_id}/artifacts/{quote(name)}"


def key_of_url(job_id: str, url: str) -> str:
    return f"{job_key(job_id)}/{url.removeprefix(artifact_url(job_id, ''))}"


def _with_urls(job: Job, cases: list[BadCase]) -> list[Json]:
    return [
        case.model_dump(mode="json") | {"image_url": _picture_url(job, case.image_url)}
        for case in cases
    ]


def _picture_url(job: Job, path: str | None) -> str:
    return artifact_url(job.id, f"attempt-{job.attempt}/{path}")


def _with_position(job: Job, progress: Json) -> Json:
    """Until an attempt's loop reports, training stands where the attempt before left it."""
    if progress["steps"] is not None or job.progress.get("steps") is None:
        return progress
    return progress | {name: job.progress[name] for name in POSITION}


def _note_curve(job: Job) -> None:
    """Trials take different numbers of steps, so they are compared at shares of their schedules."""
    if job.kind != "trial" or not (job.child and job.best and job.best["value"] is not None):
        return
    mark, curve = int(job.progress["fraction"] * CURVE_MARKS), job.child.get("curve", {})
    if 0 < mark < CURVE_MARKS and str(mark) not in curve:
        value = merit(job.best["metric"], job.best["value"])
        job.child = job.child | {"curve": curve | {str(mark): value}}


def _note_progress(job: Job, step: int) -> None:
    """Only crashes that come before the job gets any further count against it."""
    if step > job.furthest_step:
        job.furthest_step, job.crashes = step, 0

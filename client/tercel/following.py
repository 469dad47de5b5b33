"""Shows a job's progress on standard error: as a bar in a terminal, and as lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from tercel.client import FINISHED, Client
from tercel.connection import TRANSIENT_CODES, ApiError
from tercel.display import plain, scores
from tercel.shapes import Job
from tercel.tasks import task_of

FITTING = ("caching", "fitting_head", "training", "validating")
Show = Callable[[str, float | None, str], None]


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Show]:
    """Yields a function that shows a stage, the share that is done, and a detail."""
    if not sys.stderr.isatty():
        said: set[str] = set()

        def say_once(stage: str, share: float | None, more: str) -> None:
            if stage not in said:
                said.add(stage)
                note(f"{stage}  {more}".rstrip())

        yield say_once
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    stage, more = (
        TextColumn(f"{{task.{t}}}", markup=False) for t in ("description", "fields[more]")
    )
    columns = (stage, BarColumn(24), TaskProgressColumn(), more)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1, more="")
        yield lambda stage, share, more: bar.update(
            task, description=plain(stage), completed=share or 0, more=plain(more)
        )


def follow(client: Client, job_id: str) -> Job:
    """Shows progress until the job has ended, and reconnects if the connection breaks."""
    warned: set[str] = set()
    updates = client.watch(job_id, patience=0)
    with progress_bar() as show:
        while True:
            try:
                job = next(updates)
            except ApiError as error:
                if error.code not in TRANSIENT_CODES:
                    raise
                show("reconnecting", None, "The job goes on without this command.")
                job = next(client.watch(job_id))
                updates = client.watch(job_id, patience=0)
            for detail in (w["detail"] for w in job["warnings"] if w["detail"] not in warned):
                warned.add(detail)
                note(f"warning: {detail}")
            if job["status"] in FINISHED:
                return job
            show(*_state_of(client, job))


def _state_of(client: Client, job: Job) -> tuple[str, float | None, str]:
    progress, metrics = job["progress"], job["metrics"]
    task = task_of(client, job["task"])
    best = f"best {scores(task, metrics['val'], most=1)}" if metrics["val"] else ""
    which, first_step = _running_candidate(job)
    if progress["phase"] not in ("training", "validating") or progress["step"] <= first_step:
        return which + progress["phase"].replace("_", " "), progress["phase_fraction"], best
    seconds, loss = progress["eta_seconds"], (metrics["train"] or {}).get("loss")
    words = (
        f"of {progress['epochs']}",
        f"{timedelta(seconds=round(seconds))} left" if seconds else "",
        f"loss {loss:.3f}" if loss is not None else "",
        best,
    )
    stage = f"{which}epoch {progress['epoch']}"
    return stage, progress["fraction"], "  ".join(filter(None, words))


def _running_candidate(job: Job) -> tuple[str, int]:
    """Words for it, and its first step. A candidate gets its `seconds` when it ends."""
    listed = job.get("candidates", [])
    if len(listed) < 2 or listed[-1]["seconds"] or job["progress"]["phase"] not in FITTING:
        return "", 0
    return f"candidate {len(listed)} ({listed[-1]['name']}): ", listed[-1]["first_step"]

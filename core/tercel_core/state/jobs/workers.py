"""The workers that have been heard from lately."""

from collections import Counter
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tercel_core.spec.results import Notice
from tercel_core.state.tables import Job, Worker, now

# A worker that was started with the API may take this long to check in.
STARTING_TIME = timedelta(seconds=10)


def check_in(session: Session, worker: Worker) -> None:
    worker.seen_at = now()
    session.merge(worker)


def check_out(session: Session, worker_id: str) -> None:
    long_gone = Worker.seen_at < now() - timedelta(days=1)
    session.execute(delete(Worker).where((Worker.id == worker_id) | long_gone))


def alive(session: Session, lease_seconds: float, at: datetime | None = None) -> list[Worker]:
    lately = Worker.seen_at > (at or now()) - timedelta(seconds=max(lease_seconds, 5))
    return list(session.scalars(select(Worker).where(lately).order_by(Worker.id)))


def places_for(job: Job, live: list[Worker]) -> int:
    """How many such jobs could run at once."""
    able = [w for w in live if w.devices >= job.devices and (w.gpus or not job.needs_gpu)]
    return sum(max(1, len(w.gpus) // job.devices) for w in able) // job.nodes


def why_it_waits(job: Job, live: list[Worker]) -> Notice | None:
    """Worked out whenever a job is read, so that it is never out of date."""
    if job.status != "queued":
        return None
    if not live:
        detail = "No worker is alive. Run `tercel up` or `tercel worker`."
        is_early = now() - job.created_at < STARTING_TIME
        return None if is_early else Notice(code="no_worker", detail=detail)
    able = [worker for worker in live if worker.gpus or not job.needs_gpu]
    most = max((worker.devices for worker in able), default=0)
    pools = Counter(worker.pool for worker in able if worker.devices >= job.devices)
    if not able:
        lack, change = "a GPU, and no live worker has one", "without require_gpu"
    elif not pools:
        lack = f"{job.devices} devices, and no live worker has more than {most}"
        change = "with a lower train.devices"
    elif (together := max(pools.values())) < job.nodes:
        lack = (
            f"{job.nodes} workers, and only {together} can train together. Those on other hosts "
            "need TERCEL_NODE_INTERFACE, and all or none must have GPUs"
        )
        change = "with a lower train.nodes"
    else:
        return None
    detail = f"The job needs {lack}. It waits for that; or cancel it, and post it {change}."
    return Notice(code="no_capable_worker", detail=detail)

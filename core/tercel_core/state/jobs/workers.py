"""The workers that have been heard from lately."""

from datetime import timedelta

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


def alive(session: Session, lease_seconds: float) -> list[Worker]:
    lately = Worker.seen_at > now() - timedelta(seconds=max(lease_seconds, 5))
    return list(session.scalars(select(Worker).where(lately).order_by(Worker.id)))


def why_it_waits(job: Job, live: list[Worker]) -> Notice | None:
    """Worked out whenever a job is read, so that it is never out of date."""
    most = max((worker.devices for worker in live), default=0)
    if job.status != "queued" or job.devices <= most:
        return None
    if live:
        detail = (
            f"The job needs {job.devices} devices, and no live worker has more than {most}. It "
            "waits for one that does; or cancel it, and post it with a lower train.devices."
        )
        return Notice(code="no_capable_worker", detail=detail)
    if now() - job.created_at < STARTING_TIME:
        return None
    return Notice(
        code="no_worker", detail="No worker is alive. Run `tercel up` or `tercel worker`."
    )

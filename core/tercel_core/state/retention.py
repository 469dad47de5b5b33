"""Frees the space of what is old, or what a crash has left behind."""

import re
import time
from contextlib import suppress

from sqlalchemy import select

from tercel_core.state.pruning import prune_due
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import attempt_key
from tercel_core.state.tables import CLAIMED, Job

ABANDONED_SECONDS = 3600
ATTEMPT = re.compile(r"jobs/(\w+)/(?:logs/)?\.?attempt-(\d+)(?:-node-\d+)?(?:\.txt)?")


def drop_old_checkpoints(service: Service) -> None:
    """Of jobs whose time is up, or whose process was killed before it had pruned them."""
    prune_due(service)


def drop_earlier_attempts(service: Service, job_id: str, attempt: int) -> None:
    for earlier in range(1, attempt):
        service.store.remove(attempt_key(job_id, earlier))


def drop_broken_uploads(service: Service) -> None:
    """An API that was killed leaves the part that it had received."""
    for path in service.store.path("incoming").glob(".*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                path.unlink()


def release_abandoned_work(service: Service) -> None:
    """A worker that was killed leaves its working copies behind."""
    store = service.store
    keys = store.working_copies("jobs/*/*attempt-*") + store.working_copies("jobs/*/logs/*")
    with service.database.read() as session:
        running = session.execute(select(Job.id, Job.attempt).where(Job.status.in_(CLAIMED)))
        in_use = {(job_id, str(attempt)) for job_id, attempt in running}
    for key in keys:
        if (match := ATTEMPT.fullmatch(key)) and match.groups() not in in_use:
            store.release(key)
    for key in store.working_copies("jobs/*/logs") + store.working_copies("jobs/*"):
        if key.split("/")[1] not in dict(in_use):
            with suppress(OSError):  # A tracker's files may be in it.
                store.path(key).rmdir()

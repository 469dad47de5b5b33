"""Gives a new attempt the files of the one that it goes on from."""

import shutil
from contextlib import suppress

from sqlalchemy import select

from tercel_core.errors import NotFound
from tercel_core.runs import frame_log
from tercel_core.state.jobs import sweeps
from tercel_core.state.jobs.claims import Claim
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import attempt_key
from tercel_core.state.tables import Job

RESUMABLE = ("checkpoints/last.pt", "checkpoints/previous.pt", frame_log.BEGUN)


def inherit_files(service: Service, held: Claim) -> None:
    """From the latest attempt with a checkpoint; for a sweep, else from its winner.

    The folder appears whole or not at all.
    """
    store, folders = service.store, [attempt_key(held.job_id, n) for n in range(1, held.attempt)]
    with service.database.read() as session:
        job = session.scalar(select(Job).filter_by(id=held.job_id, kind="sweep"))
        if winner := job and sweeps.winner_of(session, job):
            folders.insert(0, attempt_key(winner.id, winner.attempt))
    for earlier in reversed(folders):
        if any(name in RESUMABLE for name in store.sizes(earlier)):
            break
    else:
        return
    output = store.path(held.folder)
    staging = output.with_name(f".{output.name}")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)

    def take(names: list[str] | tuple[str, ...]) -> None:
        for name in names:
            with suppress(NotFound):  # An attempt that was presumed dead may still be tidying.
                store.copy_out(f"{earlier}/{name}", staging / name)

    take(RESUMABLE)  # Checkpoints first, so that the listing below has every file that they name.
    take([name for name in store.sizes(earlier) if name not in RESUMABLE])
    staging.rename(output)

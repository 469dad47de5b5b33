"""Gives a new attempt the files of the one that it goes on from."""

import shutil
from contextlib import suppress

from tercel_core.errors import NotFound
from tercel_core.state.jobs.claims import Claim
from tercel_core.state.storage.keys import attempt_key
from tercel_core.state.storage.store import Store

RESUMABLE = ("checkpoints/last.pt", "checkpoints/previous.pt")


def inherit_files(store: Store, held: Claim) -> None:
    """From the latest attempt with a checkpoint. The folder appears whole or not at all."""
    for attempt in range(held.attempt - 1, 0, -1):
        earlier = attempt_key(held.job_id, attempt)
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

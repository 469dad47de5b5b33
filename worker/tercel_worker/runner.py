"""The process that runs one attempt of one job. It is told which on its standard input."""

import faulthandler
import logging
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tercel_core import lifeline
from tercel_core.context import RunContext
from tercel_core.errors import Interrupted
from tercel_core.files import link_or_copy
from tercel_core.state.claims import Claim, ClaimLost
from tercel_core.state.service import Service
from tercel_core.state.store import attempt_key, log_key
from tercel_worker.failures import explain
from tercel_worker.kinds import run_job
from tercel_worker.patience import despite_outages
from tercel_worker.recorder import Recorder
from tercel_worker.supervisor import STOP_SIGNAL

# Below the API and the predictor, which must stay quick while every core trains.
NICENESS = 5

log = logging.getLogger("tercel")


def main() -> None:
    service = Service.connect()
    order = sys.stdin.readline().split()
    if not order:
        return
    lifeline.when_orphaned(lifeline.die_with_children)
    held = Claim(service.database, order[0], int(order[1]))
    recorder = Recorder(held)
    context = _context(service, held, recorder)
    signal.signal(signal.SIGTERM, lambda *_: context.interrupt.set())
    signal.signal(STOP_SIGNAL, lambda *_: context.stop.set())
    os.nice(NICENESS)
    with suppress(ClaimLost):
        try:
            _log_to(service.store.path(log_key(held.job_id)))
            log.info("attempt %d", held.attempt)
            _inherit_files(service, held)
            run_job(service, held, context, recorder)
        except Interrupted:
            log.info("interrupted; the job goes back to the queue")
            recorder.flush()
            despite_outages(lambda: held.finish("queued"))
        except ClaimLost:
            raise
        except Exception as error:
            notice = explain(error)
            log.error(
                "%s: %s", notice.code, notice.detail, exc_info=notice.code == "internal_error"
            )
            with suppress(Exception):
                recorder.flush()
            despite_outages(lambda: held.finish("failed", notice))


def _context(service: Service, held: Claim, recorder: Recorder) -> RunContext:
    settings = service.settings
    return RunContext(
        output=service.store.path(held.folder),
        listener=recorder,
        cache=settings.home / "cache",
        cache_limit_bytes=int(settings.cache_gb * 2**30),
        weights=settings.weights_dir,
        data_roots=settings.data_roots,
        checkpoint_seconds=settings.checkpoint_seconds,
    )


def _log_to(path: Path) -> None:
    """By file descriptor, so that the log also gets what native code prints as it crashes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    faulthandler.enable()
    logging.basicConfig(format="%(asctime)s %(message)s", force=True)
    log.setLevel(logging.INFO)


def _inherit_files(service: Service, held: Claim) -> None:
    """Start from the latest earlier attempt's files. The folder appears whole or not at all."""
    folders = (service.store.path(attempt_key(held.job_id, n)) for n in range(held.attempt, 0, -1))
    earlier = next((folder for folder in folders if folder.exists()), None)
    if earlier is None:
        return
    output = service.store.path(held.folder)
    staging = output.with_name(f".{output.name}")
    shutil.copytree(
        earlier,
        staging,
        ignore=shutil.ignore_patterns(".*"),
        copy_function=lambda source, target: link_or_copy(Path(source), Path(target)),
    )
    staging.rename(output)


if __name__ == "__main__":
    main()

"""What runs in the process of one attempt of one job."""

import faulthandler
import logging
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch

from tercel_core.context import RunContext
from tercel_core.errors import Crashed, Interrupted, Unavailable
from tercel_core.hardware import lower_priority
from tercel_core.state.jobs.claims import Claim, ClaimLost
from tercel_core.state.logs import SecretFree
from tercel_core.state.service import Service
from tercel_core.state.tables import EMBEDDING_KINDS
from tercel_core.watchdog import start_heartbeat
from tercel_worker.failures import explain
from tercel_worker.inheritance import inherit_files
from tercel_worker.kinds import Attempt, run_job
from tercel_worker.library import StoredDatasets
from tercel_worker.nodes import StoredNodes
from tercel_worker.orders import (
    HAND_BACK_SIGNAL,
    RANK_LOST,
    RANK_OUT_OF_MEMORY,
    STOP_SIGNAL,
    Order,
)
from tercel_worker.recorder import Recorder
from tercel_worker.retries import retry_outages

# Below the API and the predictor, which must stay quick while every core trains.
NICENESS, CHECK_NICENESS = 10, 2
FIRST_TO_GO_WHEN_MEMORY_RUNS_OUT = "1000"

log = logging.getLogger("tercel")


def run(order: Order) -> int:
    """Returns the exit code."""
    _take_place(order)
    service = Service.connect()
    held = Claim(service.database, order.job_id, order.attempt, order.node)
    recorder = Recorder(held, service.store, on_claim_lost=partial(os._exit, 0))
    context = _context(service, held, recorder)
    signal.signal(HAND_BACK_SIGNAL, lambda *_: context.interrupt.set())
    signal.signal(STOP_SIGNAL, lambda *_: context.stop.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {HAND_BACK_SIGNAL, STOP_SIGNAL})
    with suppress(ClaimLost):
        try:
            _log_to(service.store.path(held.log_key))
            log.info("attempt %d", held.attempt)
            if not held.node:
                retry_outages(partial(inherit_files, service, held))
            run_job(Attempt(service, held, context, recorder), order)
        except (Interrupted, Unavailable) as error:
            log.info("the job goes back to the queue: %s", str(error) or "it was interrupted")
            recorder.flush()
            retry_outages(lambda: held.finish("queued"))
        except Crashed as error:
            log.error("%s", error)
            recorder.flush()
            return RANK_OUT_OF_MEMORY if error.is_out_of_memory else RANK_LOST
        except ClaimLost:
            raise
        except Exception as error:
            notice = explain(error)
            log.error(
                "%s: %s", notice.code, notice.detail, exc_info=notice.code == "internal_error"
            )
            with suppress(Exception):
                recorder.flush()
            retry_outages(lambda: held.finish("failed", notice))
    return 0


def _take_place(order: Order) -> None:
    is_short = order.is_light and order.kind not in EMBEDDING_KINDS
    lower_priority(CHECK_NICENESS if is_short else NICENESS)
    start_heartbeat()
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(FIRST_TO_GO_WHEN_MEMORY_RUNS_OUT)
    if order.gpus or order.is_light:  # CUDA reads this at its first call, which is yet to come.
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(order.gpus)
    if order.threads:
        torch.set_num_threads(order.threads)


def _context(service: Service, held: Claim, recorder: Recorder) -> RunContext:
    settings, library = service.settings, StoredDatasets(service, held.job_id)
    return RunContext(
        output=service.store.path(held.folder),
        listener=(lambda event: None) if held.node else recorder,
        unrecorded=recorder.unrecorded,
        cache=settings.home / "cache",
        cache_limit_bytes=int(settings.cache_gb * 2**30),
        weights=settings.weights_dir,
        data_roots=settings.data_roots,
        library=library,
        growth=library.growth,
        largest_dataset_bytes=int(settings.max_dataset_gb * 2**30),
        checkpoint_seconds=settings.checkpoint_seconds,
        silence_seconds=settings.lease_seconds,
        nodes=StoredNodes(held, recorder, settings.node_interface),
    )


def _log_to(path: Path) -> None:
    """By file descriptor, so that the log also gets what native code prints as it crashes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    faulthandler.enable()
    handler = logging.StreamHandler()
    handler.setFormatter(SecretFree("%(asctime)s %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    log.setLevel(logging.INFO)

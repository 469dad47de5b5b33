"""A database or a store that restarts is no reason to lose a run."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tercel_core.errors import Unavailable
from tercel_core.spec.dataset import Split
from tercel_core.state.datasets.splits import StoredSplits

Result = TypeVar("Result")
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


def retry_outages(work: Callable[[], Result], until: threading.Event | None = None) -> Result:
    waited = False
    while True:
        try:
            return work()
        except Unavailable as error:
            if until and until.is_set():
                raise
            if not waited:
                log.warning("Waiting. %s", error)
            waited = True
            time.sleep(RETRY_SECONDS)


class RetryingSplits(StoredSplits):
    def recall(self, scheme: str, digests: list[str]) -> dict[str, Split]:
        return retry_outages(partial(super().recall, scheme, digests))

    def stamp(self) -> object:
        return retry_outages(super().stamp)

    def remember(self, scheme: str, assignments: dict[str, Split]) -> None:
        retry_outages(partial(super().remember, scheme, assignments))

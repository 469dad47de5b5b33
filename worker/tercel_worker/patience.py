"""A database that restarts is no reason to lose a run."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from tercel_core.errors import Unavailable

Result = TypeVar("Result")
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


def despite_outages(work: Callable[[], Result]) -> Result:
    waited = False
    while True:
        try:
            return work()
        except Unavailable as error:
            if not waited:
                log.warning("Waiting. %s", error)
            waited = True
            time.sleep(RETRY_SECONDS)

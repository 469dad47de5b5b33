"""The stages after publishing, whose failure costs a warning and never the model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from tercel_core.context import Reporter
from tercel_core.errors import Interrupted, Unavailable
from tercel_core.spec.events import Warned
from tercel_core.spec.stages import stage_failed

log = logging.getLogger(__name__)


@contextmanager
def warning_on_failure(stage: str, context: Reporter) -> Iterator[None]:
    try:
        yield
    except (Interrupted, Unavailable, OSError):  # These are temporary, so the caller may retry.
        raise
    except Exception as error:
        log.exception("The %s failed.", stage)
        context.emit(Warned(warning=stage_failed(stage, f"{error!s:.300}")))

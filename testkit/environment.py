"""Where the real data lies, and the variables that keep a run to itself."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testkit.programs import REPOSITORY

DATA = Path(os.environ.get("TERCEL_TEST_DATA", REPOSITORY.parent / "shared" / "data")).resolve()
NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "WANDB_ERROR_REPORTING": "false",
}
OWN_STATE = dict.fromkeys(("TERCEL_DATABASE_URL", "TERCEL_BROKER_URL", "TERCEL_STORAGE_URL"), "")


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tercel-") as folder:
        yield Path(folder)

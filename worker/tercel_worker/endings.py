"""Puts into words why a job's process ended without recording a result."""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tercel_core.secrecy import without_secrets
from tercel_worker.orders import RANK_LOST, RANK_OUT_OF_MEMORY

LOG_TAIL_BYTES = 1500


@dataclass(frozen=True)
class Ending:
    reason: str
    is_out_of_memory: bool = False

    @classmethod
    def of(cls, exit_code: int, kernel_killed: bool) -> Self:
        """`kernel_killed` says that the kernel has just ended some process for want of memory."""
        was_victim = kernel_killed and exit_code in (-signal.SIGKILL, RANK_LOST)
        if was_victim or exit_code == RANK_OUT_OF_MEMORY:
            return cls("The job ran out of memory.", is_out_of_memory=True)
        if exit_code == RANK_LOST:
            return cls("One of the job's ranks died or froze.")
        if exit_code < 0:
            return cls(f"The job's process was ended by a signal ({signal.strsignal(-exit_code)}).")
        return cls(f"The job's process exited with code {exit_code}.")


def log_tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            # More than is shown, so that no secret is cut in two before it is hidden.
            file.seek(max(0, file.seek(0, 2) - 4 * LOG_TAIL_BYTES))
            text = file.read().decode(errors="replace").replace("\0", "")
    except OSError:
        return "(there is none)"
    return without_secrets(text)[-LOG_TAIL_BYTES:]

"""Leases this machine's GPUs to jobs.

A lease is a lock on a file, so it also holds between two workers, and ends with its holder.
"""

import fcntl
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tercel_core.files import fingerprint
from tercel_core.hardware import cpu_count, gpu_ids, gpu_uuids


@dataclass
class Lease:
    gpus: list[str] = field(default_factory=list)
    locks: list[int] = field(default_factory=list)

    def release(self) -> None:
        while self.locks:
            os.close(self.locks.pop())


class Devices:
    def __init__(self) -> None:
        self.gpus = gpu_ids()
        # Without GPUs a device is a process. Two are allowed anywhere, to try them out.
        self.most_for_a_job = len(self.gpus) or max(2, cpu_count())
        self._uuids = gpu_uuids() if self.gpus else {}

    def lease(self, count: int) -> Lease | None:
        """None while too few are free."""
        lease = Lease()
        for gpu in self.gpus:
            if (lock := _locked(self._uuids.get(gpu, gpu))) is not None:
                lease.gpus.append(gpu)
                lease.locks.append(lock)
            if len(lease.gpus) == count:
                return lease
        lease.release()
        return None if self.gpus else lease


def _locked(gpu: str) -> int | None:
    path = Path(tempfile.gettempdir()) / f"tercel-gpu-{fingerprint(gpu)}.lock"
    # Another user's file may be locked, but in a shared folder not opened as if to create it.
    creates = 0 if path.exists() else os.O_CREAT
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | creates, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor

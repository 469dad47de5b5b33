"""Tells a frozen process from a busy or a waiting one.

A watched process has a thread that wakes twice a second, so its CPU clock stands still only if the
whole process does. Unlike a message, that also holds while a long native call keeps the GIL.
"""

import ctypes
import threading
import time
from contextlib import suppress

import psutil

HEARTBEAT_SECONDS = 0.5


def start_heartbeat() -> None:
    def beat() -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()


class Watchdog:
    def __init__(self, pid: int) -> None:
        self._pid, self._used, self._ran_at = pid, -1, time.monotonic()

    @property
    def has_ended(self) -> bool:
        try:
            return psutil.Process(self._pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def is_frozen_for(self, seconds: float) -> bool:
        """Call it every second or so."""
        if self._silent_seconds() <= seconds:
            return False
        time.sleep(2 * HEARTBEAT_SECONDS)  # The whole machine may just have woken from sleep.
        return self._silent_seconds() > seconds

    def _silent_seconds(self) -> float:
        if (used := _cpu_nanoseconds(self._pid)) != self._used:
            self._used, self._ran_at = used, time.monotonic()
        return time.monotonic() - self._ran_at


def _cpu_nanoseconds(pid: int) -> int:
    """/proc counts in hundredths of a second, which an idle process may not use in an hour."""
    clock = ctypes.c_int()
    with suppress(OSError, AttributeError):
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            return time.clock_gettime_ns(clock.value)
    return time.monotonic_ns()  # A process with no readable clock counts as running.

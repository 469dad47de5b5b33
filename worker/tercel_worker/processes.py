"""The worker's handles on the spawner and on the processes that it forks."""

import select
import signal
import socket
import time
from contextlib import suppress

import psutil

from tercel_core.subprocesses import kill_child, start_child
from tercel_core.watchdog import Watchdog
from tercel_worker.orders import Order

# A process that is stuck in a driver cannot be killed, and must not hold its worker for ever.
DYING_SECONDS = 30


class JobProcess:
    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self._process: psutil.Process | None = None
        self._watchdog: Watchdog | None = None
        self._dying: list[Watchdog] = []
        self.pid: int | None = None
        self.exit_code: int | None = None

    def has_ended_within(self, seconds: float) -> bool:
        while self.exit_code is None and select.select([self._line], [], [], seconds)[0]:
            try:
                number = int(self._line.recv(64))
            except (OSError, ValueError):  # The spawner died, and took the process with it.
                self.exit_code = -signal.SIGKILL
                break
            if self.pid is not None:
                self.exit_code = number
                break
            self.pid, self._watchdog = number, Watchdog(number)
            with suppress(psutil.NoSuchProcess):
                self._process = psutil.Process(number)
        return self.exit_code is not None

    def is_frozen_for(self, seconds: float) -> bool:
        return self._watchdog is not None and self._watchdog.is_frozen_for(seconds)

    def send_signal(self, number: int) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess):
                self._process.send_signal(number)

    def kill(self) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess):
                family = [self._process, *self._process.children(recursive=True)]
                self._dying += [Watchdog(member.pid) for member in family]
        self.send_signal(signal.SIGKILL)
        self._line.close()

    def wait_until_gone(self) -> None:
        """Its GPUs' memory is free only then."""
        deadline = time.monotonic() + DYING_SECONDS
        while time.monotonic() < deadline and not all(
            watchdog.has_ended for watchdog in self._dying
        ):
            time.sleep(0.02)


class Spawner:
    def __init__(self) -> None:
        self._start()

    def spawn(self, order: Order) -> JobProcess:
        """Never waits. If the spawner is dead, the process will seem to have been killed."""
        ours, theirs = _pair()
        with theirs, suppress(OSError):
            socket.send_fds(self._orders, [order.model_dump_json().encode()], [theirs.fileno()])
        return JobProcess(ours)

    def keep_running(self, silence_seconds: float) -> None:
        if self._child.poll() is not None or self._watchdog.is_frozen_for(silence_seconds):
            self.close()
            self._start()

    def close(self) -> None:
        kill_child(self._child)
        self._orders.close()

    def _start(self) -> None:
        self._orders, theirs = _pair()
        with theirs:
            number = theirs.fileno()
            self._child = start_child("tercel_worker.spawner", str(number), pass_fds=[number])
        self._watchdog = Watchdog(self._child.pid)


def _pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)

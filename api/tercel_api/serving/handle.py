"""The API's handle on one inference process."""

import asyncio
import pickle
import socket

from tercel_api.serving.messages import LENGTH, Answers, Files, Wanted, framed
from tercel_core.errors import TercelError
from tercel_core.state.settings import Settings
from tercel_core.subprocesses import kill_child, start_child
from tercel_core.watchdog import Watchdog

LONGEST_PREDICTION_SECONDS = 1800
READ_BYTES = 2**22
# Threads that wait by spinning would take the cores from those that work.
ENVIRONMENT = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}


class ProcessLost(Exception):
    """It died or hung, and has been killed."""


class Handle:
    """Each lane is a socket that carries one request at a time."""

    def __init__(self, settings: Settings, lanes: int) -> None:
        self._sockets, theirs = zip(*(socket.socketpair() for _ in range(lanes)), strict=True)
        numbers = [end.fileno() for end in theirs]
        options = (settings.serve_device, int(settings.serve_cache_mb * 2**20), *numbers)
        self._child = start_child(
            "tercel_api.serving.process", *map(str, options), pass_fds=numbers, env=ENVIRONMENT
        )
        for end in theirs:
            end.close()
        self.watchdog = Watchdog(self._child.pid)
        self._streams: dict[int, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    async def ask(self, lane: int, wanted: Wanted, files: Files) -> Answers:
        try:
            if lane not in self._streams:
                own = self._sockets[lane].dup()
                self._streams[lane] = await asyncio.open_connection(sock=own, limit=READ_BYTES)
            reader, writer = self._streams[lane]
            async with asyncio.timeout(LONGEST_PREDICTION_SECONDS):
                writer.writelines(framed((wanted, files)))
                head = await reader.readexactly(LENGTH.size)
                reply = pickle.loads(await reader.readexactly(*LENGTH.unpack(head)))
        except (OSError, EOFError, RuntimeError):
            self.kill()
            raise ProcessLost from None
        if isinstance(reply, TercelError):
            raise reply
        assert isinstance(reply, Answers)
        return reply

    def kill(self) -> None:
        if self._child.returncode is None:
            kill_child(self._child)

    def close(self) -> None:
        self.kill()
        for end in (*self._sockets, *(writer for _, writer in self._streams.values())):
            end.close()

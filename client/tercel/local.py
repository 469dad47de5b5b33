"""A whole service on a free loopback port, for as long as a `with` block lasts."""

import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from tercel_core.errors import RunFailed
from tercel_core.subprocesses import Child, kill_child, start_child

START_SECONDS = 120
END_SECONDS = 40


@dataclass(frozen=True)
class LocalService:
    url: str
    process: Child


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def local_service(
    home: Path, data_roots: Sequence[Path], *arguments: str, **options: Any
) -> Iterator[LocalService]:
    """`arguments` go to `tercel up`, and `options` to `subprocess.Popen`."""
    port = free_port()
    roots = [f"--data-root={root}" for root in data_roots]
    command = ("up", f"--home={home}", f"--port={port}", *roots, *arguments)
    service = LocalService(f"http://127.0.0.1:{port}", start_child("tercel", *command, **options))
    try:
        _wait_until_ready(service)
        yield service
    finally:
        service.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            service.process.wait(END_SECONDS)
        kill_child(service.process)


def _wait_until_ready(service: LocalService) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as http:
        while service.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if http.get(f"{service.url}/readyz").is_success:
                    return
            time.sleep(0.1)
    raise RunFailed("cannot_start", "The service did not start. Its error is above.")

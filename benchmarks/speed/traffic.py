"""Sends images over bare sockets, as a full client would take much of the servers' two cores."""

import asyncio
import json
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np


@dataclass
class Traffic:
    seconds: float
    latencies: list[float] = field(default_factory=list)
    statuses: Counter = field(default_factory=Counter)
    # Each successful answer's body, with the time at which its request was sent and answered.
    answers: list[tuple[float, float, bytes]] = field(default_factory=list)
    refusal_latencies: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def milliseconds(self, percentile: float) -> float:
        return 1000 * float(np.percentile(self.latencies, percentile))

    @property
    def runtime(self) -> str:
        return json.loads(self.answers[-1][2]).get("model", {}).get("runtime", "torch-fp32-cpu")


def requests_for(url: str, files: list[Path], field_name: str = "files") -> list[bytes]:
    address, found = urlsplit(url), []
    for path in files:
        part = f'--cut\r\nContent-Disposition: form-data; name="{field_name}"; filename="a"\r\n\r\n'
        body = part.encode() + path.read_bytes() + b"\r\n--cut--\r\n"
        head = (
            f"POST {address.path}?{address.query} HTTP/1.1\r\nHost: {address.netloc}\r\n"
            "Content-Type: multipart/form-data; boundary=cut\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        found.append(head.encode() + body)
    return found


async def exchange(connection: tuple, request: bytes, traffic: Traffic) -> None:
    (reader, writer), began = connection, time.monotonic()
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
    traffic.statuses[status := int(head[9:12])] += 1
    if status == 200:
        traffic.latencies.append(time.monotonic() - began)
        traffic.answers.append((began, time.monotonic(), body))
    elif b"retry-after" in head.lower():
        traffic.refusal_latencies.append(time.monotonic() - began)


def steady(url: str, files: list[Path], clients: int, seconds: float, until=None) -> Traffic:
    """Each client sends its next image when it has its answer, for so long or `until` is set."""
    address, waiting, traffic = urlsplit(url), cycle(requests_for(url, files)), Traffic(seconds)

    async def client() -> None:
        connection = await asyncio.open_connection(address.hostname, address.port)
        while time.monotonic() < began + seconds and not (until and until.is_set()):
            await exchange(connection, next(waiting), traffic)
        connection[1].close()

    async def everyone() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    began = time.monotonic()
    asyncio.run(everyone())
    traffic.seconds = time.monotonic() - began
    return traffic


def flood(url: str, files: list[Path], rate: float, seconds: float) -> Traffic:
    """Requests at a fixed rate, whether or not the earlier ones have been answered."""
    address, waiting, traffic = urlsplit(url), cycle(requests_for(url, files)), Traffic(seconds)
    idle: list[tuple] = []

    async def one() -> None:
        connection = idle.pop() if idle else None
        if connection is None or connection[0].at_eof():
            connection = await asyncio.open_connection(address.hostname, address.port)
        try:
            await exchange(connection, next(waiting), traffic)
            idle.append(connection)
        except (OSError, EOFError):
            traffic.statuses["lost"] += 1

    async def everyone() -> None:
        began = time.monotonic()
        async with asyncio.TaskGroup() as group:
            for number in range(int(rate * seconds)):
                if (early := began + number / rate - time.monotonic()) > 0:
                    await asyncio.sleep(early)
                group.create_task(one())
            traffic.seconds = time.monotonic() - began
        for _, writer in idle:
            with suppress(OSError):
                writer.close()

    asyncio.run(everyone())
    return traffic

"""What the scripts share: a fresh service, the real data, and a way to state a verdict."""

import argparse
import os
import platform
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tercel import Client
from tercel.local import local_service
from tercel_core.hardware import cpu_count
from testkit.environment import DATA, NO_TELEMETRY, OWN_STATE, scratch

os.environ.update(NO_TELEMETRY)
PACKAGES = ("api", "client", "core", "migrations", "worker")
# Named where a figure is about one network, as a default job would try others.
RESNET = {"network": {"backbone": "resnet18.a1_in1k"}}


@dataclass(frozen=True)
class Stack:
    client: Client
    http: httpx.Client
    process: psutil.Process
    home: Path

    def finish(self, spec: dict) -> dict:
        return succeeded(self.client.wait(self.client.submit(spec)["id"]))


def is_small(description: str | None) -> bool:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--small", action="store_true", help="Generated data and loose bounds.")
    return bool(parser.parse_args().small)


def real_data(name: str) -> Path:
    if not (DATA / name).is_dir():
        sys.exit(f"{DATA / name} is missing. Set TERCEL_TEST_DATA to the folder that holds it.")
    return DATA / name


@contextmanager
def fresh_stack(*roots: Path, checkout: Path | None = None, **settings: str) -> Iterator[Stack]:
    """A service with an empty home, so with cold caches, that has finished starting."""
    packages = (str(checkout / name) for name in PACKAGES) if checkout else ()
    env = OWN_STATE | settings | ({"PYTHONPATH": os.pathsep.join(packages)} if checkout else {})
    with (
        scratch() as home,
        local_service(home, roots, env=env, stdout=subprocess.DEVNULL) as service,
        Client(service.url) as client,
        httpx.Client(base_url=service.url, timeout=3600) as http,
    ):
        process = psutil.Process(service.process.pid)
        _wait_until_idle(process)
        yield Stack(client, http, process, home)


@contextmanager
def peak_memory(
    processes: Callable[[], list[psutil.Process]], every: float = 0.2
) -> Iterator[list[int]]:
    """The largest resident size among the processes, which is the list's item afterwards."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(every):
            for process in processes():
                with suppress(psutil.Error, OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak[0] = max(peak[0], 1024 * int(status.split("VmHWM:")[1].split()[0]))

    (thread := threading.Thread(target=watch)).start()
    yield peak
    time.sleep(0.3)
    done.set()
    thread.join()


def succeeded(job: dict) -> dict:
    if job["status"] != "succeeded":
        sys.exit(f"The job ended as {job['status']}: {job['error']}")
    return job


def hardware() -> str:
    import torch

    from tercel_core.engine.precision import cpu_has_native_bf16

    if torch.cuda.is_available():
        return f"one {torch.cuda.get_device_name()} and {cpu_count()} CPU cores"
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    bf16 = "with" if cpu_has_native_bf16() else "without"
    return f"{cpu_count()} {named[1] if named else platform.machine()} cores {bf16} native bf16"


def conclude(checks: dict[str, bool]) -> None:
    for claim, holds in checks.items():
        print(f"{'ok  ' if holds else 'FAIL'} {claim}", flush=True)
    sys.exit(0 if all(checks.values()) else 1)


def _wait_until_idle(process: psutil.Process) -> None:
    def used() -> float:
        return sum(sum(p.cpu_times()[:2]) for p in process.children(recursive=True))

    for _ in range(120):
        before = used()
        time.sleep(0.5)
        if used() - before < 0.1:
            return

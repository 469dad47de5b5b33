"""The embedded stack and the production stack, behind one interface."""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil

from tercel.client import FINISHED
from tercel.local import local_service
from tercel_core.state.service import Service
from testkit.compose import NEEDED, Composition
from testkit.environment import OWN_STATE, scratch
from testkit.programs import program

STACKS = ("embedded", "production")
MARK = "BENCHMARK_RUN"
TIMEOUT_SECONDS = 600


@dataclass
class Deployment:
    http: httpx.Client
    # Direct access to its database, store and broker.
    service: Service
    mark: str
    composition: Composition | None

    def call(self, method: str, path: str, **options) -> httpx.Response:
        """As a careful client would: again, while the API or its database is away."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if (answer := self.http.request(method, path, **options)).status_code != 503:
                    return answer.raise_for_status()
            time.sleep(0.3)
        sys.exit(f"{method} {path} was never answered.")

    def submit(self, spec: dict) -> str:
        key = {"Idempotency-Key": uuid.uuid4().hex}
        return self.call("POST", "/jobs", json=spec, headers=key).json()["id"]

    def job(self, job_id: str) -> dict:
        return self.call("GET", f"/jobs/{job_id}").json()

    def wait(self, job_id: str) -> dict:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (job := self.job(job_id))["status"] not in FINISHED and time.monotonic() < deadline:
            time.sleep(0.25)
        return job

    def items(self, path: str, **query: str) -> list[dict]:
        return self.call("GET", path, params={"limit": 10_000, **query}).json()["items"]

    def processes(self, module: str | None = None) -> list[psutil.Process]:
        """Those that it started, known by a mark in their environment, so orphans too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.environ().get(MARK) == self.mark
                if is_ours and (module is None or module in process.cmdline()):
                    found.append(process)
        return found

    def runners(self) -> list[psutil.Process]:
        """The jobs' processes, which are forks of a spawner and so look like one."""
        workers = {process.pid for process in self.processes("tercel_worker")}
        found = []
        for process in self.processes("tercel_worker.spawner"):
            with suppress(psutil.Error):
                found += [] if process.ppid() in workers else [process]
        return found


@contextmanager
def deployed(
    stack: str, data: Path | list[Path], workers: int = 2, **settings: str
) -> Iterator[Deployment]:
    """`data` is the data root. The embedded stack may have several."""
    mark = uuid.uuid4().hex
    settings = {MARK: mark, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", **settings}
    settings = {"TERCEL_SERVE_PRELOAD": os.environ.get("TERCEL_SERVE_PRELOAD", "true")} | settings
    start = _embedded if stack == "embedded" else _production
    with (
        scratch() as folder,
        start(folder, data, workers, settings) as (url, headers, environment, composition),
        httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http,
        patch.dict(os.environ, {k: v for k, v in environment.items() if k != MARK}),
    ):
        deployment = Deployment(http, Service.connect(), mark, composition)
        yield deployment
        deployment.service.database.engine.dispose()


@contextmanager
def _embedded(
    folder: Path, data: Path | list[Path], workers: int, settings: dict
) -> Iterator[tuple]:
    options = {"env": OWN_STATE | settings, "stdout": subprocess.DEVNULL}
    roots = data if isinstance(data, list) else [data]
    with local_service(folder, roots, f"--workers={workers}", **options) as service:
        yield service.url, {}, {**OWN_STATE, "TERCEL_HOME": str(folder)}, None


@contextmanager
def _production(folder: Path, data: Path, workers: int, settings: dict) -> Iterator[tuple]:
    if missing := [name for name in NEEDED if not program(name)]:
        sys.exit(f"The production stack needs {', '.join(missing)}. `.ci/run` installs them.")
    with Composition(folder, data, workers, settings).running() as composition:
        api = composition.containers["api"]
        token = api.run("tercel", "token", "create", "--scope", "write", check=True).stdout.strip()
        own = {k: v for k, v in api.environment.items() if k.startswith(("TERCEL_", "AWS_"))}
        yield composition.url, {"Authorization": f"Bearer {token}"}, own, composition

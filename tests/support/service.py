"""A real `tercel up`, used over HTTP."""

import os
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil

from tercel.client import FINISHED
from tercel.local import local_service
from tests.support.servers import eventually

LOOP = ("training", "validating")


class Tercel(httpx.Client):
    def __init__(self, service, home):
        super().__init__(base_url=service.url, timeout=120, trust_env=False)
        self.url, self.process, self.home = service.url, service.process, home

    def submit(self, spec):
        response = self.post("/jobs", json=spec)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, job_id):
        return self.get(f"/jobs/{job_id}").json()

    def until(self, job_id, holds):
        def look():
            job = self.job(job_id)
            assert holds(job) or job["status"] not in FINISHED, job
            return holds(job) and job

        return eventually(look)

    def wait(self, job_id):
        return self.until(job_id, lambda job: job["status"] in FINISHED)

    def run(self, spec):
        return self.wait(self.submit(spec))

    def succeed(self, spec):
        job = self.run(spec)
        assert job["status"] == "succeeded", self.get(f"/jobs/{job['id']}/logs").text
        return job

    def items(self, path, **params):
        return self.get(path, params={"limit": 10_000, **params}).json()["items"]

    def predict(self, model, *paths, **params):
        files = [("files", (path.name, path.read_bytes())) for path in paths]
        return self.post("/predict", params={"model": model, **params}, files=files)

    def descendants(self, naming=""):
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            try:
                if naming in " ".join(process.cmdline()):
                    found.append(process)
            except psutil.NoSuchProcess:
                continue
        return found

    def runners(self):
        """The jobs' processes, which are forks of a spawner and so look like one."""
        alike = self.descendants("tercel_worker.spawner")
        return [process for process in alike if process.parent() in alike]

    def command(self, *arguments):
        environment = {**os.environ, "TERCEL_URL": self.url, "TERCEL_HOME": str(self.home)}
        command = [sys.executable, "-m", "tercel", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True)


@contextmanager
def running_tercel(home, root, *arguments, first=None, **environment):
    environment = {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": "", **environment}
    with local_service(home, [root], *arguments, env=environment, preexec_fn=first) as service:
        tercel = Tercel(service, home)
        yield tercel
        tercel.close()


def past(step):
    def holds(job):
        progress = job["progress"]
        return job["status"] == "running" and progress["phase"] in LOOP and progress["step"] > step

    return holds


def problem(response, status):
    """The code of an answer that must be a well-formed problem with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert response.json()["detail"]
    return response.json()["code"]


def have_ended(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))

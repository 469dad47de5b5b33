"""Starting and asking a service, in ways that the release and today's code share."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from tercel import ApiError, Client
from tercel.local import free_port

PATIENCE_SECONDS = 400


def environment(folder, home):
    return {
        "TERCEL_HOME": str(home),
        "TERCEL_DATA_ROOTS": str(folder / "data"),
        "TERCEL_WEIGHTS_DIR": str(folder / "weights"),
        "TERCEL_SERVE_PRELOAD": "false",
        "HF_HUB_OFFLINE": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }


def command(*arguments):
    words = [sys.executable, "-m", "tercel", *map(str, arguments)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def until(holds):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := holds()):
        assert time.monotonic() < deadline, "It never came to hold."
        time.sleep(0.1)
    return found


@contextmanager
def api_alone(folder, home, token):
    """A client of an API with no worker, so that a queued job stays queued."""
    port = free_port()
    words = [sys.executable, "-m", "tercel", "api", f"--port={port}"]
    process = subprocess.Popen(words, env=os.environ | environment(folder, home))

    def is_up():
        assert process.poll() is None, "The API has ended."
        with suppress(ApiError):
            return client.fetch("/healthz")

    try:
        with Client(f"http://127.0.0.1:{port}", token) as client:
            until(is_up)
            yield client
    finally:
        process.terminate()
        process.wait()

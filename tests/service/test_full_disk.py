"""The whole home, database included, on a small disk that only this test's processes see."""

import ctypes
import itertools
import os
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from tests.support.data import quick_spec
from tests.support.servers import eventually
from tests.support.service import past, running_tercel

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def small_disk(tmp_path, request):
    """Its path for our processes is through the root of the one that holds it mounted."""
    script = 'mount -t tmpfs -o size=$1 tmpfs "$0" && echo ready && read ending'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [*PRIVATE_MOUNTS, "sh", "-c", script, tmp_path, getattr(request, "param", "64m")]
    with subprocess.Popen(command, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs mount namespaces")
        yield holder.pid


def enter(holder):
    for kind in ("user", "mnt"):
        assert ctypes.CDLL(None).setns(os.open(f"/proc/{holder}/ns/{kind}", 0), 0) == 0


def fill(filler):
    with suppress(OSError), filler.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(2**16))


@pytest.mark.long
def test_a_full_disk_fails_the_job_clearly_and_it_resumes_once_there_is_room(
    small_disk, tmp_path, root, colours, endless
):
    filler = Path(f"/proc/{small_disk}/root{tmp_path}/filler")
    with running_tercel(tmp_path, root, first=partial(enter, small_disk)) as tercel:
        earlier = tercel.succeed(quick_spec(colours))
        job_id = tercel.submit(endless)
        step = tercel.until(job_id, lambda job: job["best"] and past(job["best"]["step"])(job))
        # Again and again, as the database's reserve is room for several of these checkpoints.
        rounds = itertools.count()
        while (job := tercel.job(job_id)).get("status") != "failed":
            fill(filler)
            if next(rounds) > 6:  # It has taken the freed reserve too, and the job rightly waits.
                os.truncate(filler, max(0, filler.stat().st_size - 2**19))
            time.sleep(1.5)
        assert job["error"]["code"] == "disk_full"

        filler.unlink()
        tercel.post(f"/jobs/{job_id}/resume").raise_for_status()
        tercel.until(job_id, past(job["progress"]["step"]))
        tercel.post(f"/jobs/{job_id}/stop").raise_for_status()
        resumed = tercel.wait(job_id)
        assert (resumed["status"], resumed["warnings"]) == ("succeeded", [])
        assert "resumed at step" in tercel.get(f"/jobs/{job_id}/logs").text
        assert resumed["best"]["step"] >= step["best"]["step"]
        assert tercel.predict(earlier["id"], colours / "test/red/0.png").is_success


@pytest.mark.long
@pytest.mark.parametrize("small_disk", ["700m"], indirect=True)
def test_a_full_disk_stops_capture_and_not_serving(small_disk, tmp_path, root, colours):
    def capture_after_serving(colour):
        assert tercel.predict("full", *sorted((colours / "train" / colour).iterdir())).is_success
        return tercel.get("/models/full/capture").json()

    filler = Path(f"/proc/{small_disk}/root{tmp_path}/filler")
    with running_tercel(tmp_path, root, first=partial(enter, small_disk)) as tercel:
        tercel.succeed(quick_spec(colours, name="full"))
        tercel.put("/models/full/capture", json={"share": 1}).raise_for_status()
        eventually(lambda: capture_after_serving("red")["images"] == 16)
        fill(filler)
        assert "disk" in eventually(lambda: capture_after_serving("green")["paused"])
        for _ in range(10):  # Long enough for drift's writes to fail as well.
            fill(filler)
            assert capture_after_serving("blue")["images"] == 16
            time.sleep(0.5)
        filler.unlink()
        eventually(lambda: capture_after_serving("green")["images"] >= 32)
        assert capture_after_serving("green")["paused"] is None

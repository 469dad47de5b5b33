"""The whole home, database included, on a small disk that only this test's processes see."""

import ctypes
import itertools
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.data import quick_spec
from tests.support.service import past, running_tercel

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def small_disk(tmp_path):
    """Its path for our processes is through the root of the one that holds it mounted."""
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && echo ready && read ending'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*PRIVATE_MOUNTS, "sh", "-c", script, tmp_path], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs mount namespaces")
        yield holder.pid


@pytest.mark.long
def test_a_full_disk_fails_the_job_clearly_and_it_resumes_once_there_is_room(
    small_disk, tmp_path, root, colours, endless
):
    def enter():
        for kind in ("user", "mnt"):
            assert ctypes.CDLL(None).setns(os.open(f"/proc/{small_disk}/ns/{kind}", 0), 0) == 0

    filler = Path(f"/proc/{small_disk}/root{tmp_path}/filler")
    with running_tercel(tmp_path, root, first=enter) as tercel:
        earlier = tercel.succeed(quick_spec(colours))
        job_id = tercel.submit(endless)
        step = tercel.until(job_id, lambda job: job["best"] and past(job["best"]["step"])(job))
        # Again and again, as the database's reserve is room for several of these checkpoints.
        rounds = itertools.count()
        while (job := tercel.job(job_id)).get("status") != "failed":
            with suppress(OSError), filler.open("ab", buffering=0) as file:
                while True:
                    file.write(bytes(4096))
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

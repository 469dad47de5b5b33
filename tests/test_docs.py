"""Runs the manual's shell and Python blocks as they are written, in a folder like a user's."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tercel import ApiError, Client
from tercel.drawn_leaves import draw_leaves
from tercel.local import free_port
from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_volumes
from testkit.tiny_jobs import TINY

REPOSITORY = Path(__file__).parent.parent
# Later pages use what earlier ones made, and the last closes the service with a token.
FIRST, LAST = ["README.md", "docs/review.md", "docs/models.md"], ["docs/running.md"]
OTHERS = {f"docs/{page.name}" for page in (REPOSITORY / "docs").glob("*.md")} - {*FIRST, *LAST}
PAGES = [*FIRST, *sorted(OTHERS), *LAST]
# By their first words. The `installs` script runs the first; the compose tests run the next two's,
# and the tests of published weights the last.
RUN_ELSEWHERE = ("make ", "for name in POSTGRES", "export TERCEL_DATABASE_URL", "tercel weights")
STOPPABLE = ("training", "searching")
PRELUDE = """
curl() { command curl --silent --show-error --fail-with-body "$@"; }
"""


class User:
    def __init__(self, folder):
        self.folder, self.port, self.groups = folder, free_port(), []
        self.client = Client(f"http://127.0.0.1:{self.port}")
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TERCEL_URL": self.client.url,
            "TERCEL_HOME": str(folder / ".home"),
            # With no published weights, a default job trains one network and downloads nothing.
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(folder / ".hub"),
        }

    def run(self, language, block):
        block = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{self.port}", block)
        block = re.sub(r"/(data|srv)/", f"{self.folder}/", block)
        # Beside other tests, the service may start more slowly than the command allows for.
        started = (
            "for _ in $(seq 120); do curl $TERCEL_URL/healthz && break; sleep 1; done &>/dev/null"
        )
        block = block.replace("tercel up &", f"tercel up --port {self.port} &\n{started}")
        if "/datasets/ID" in block:
            block = block.replace("ID", self.checked_dataset())
        block = block.replace("revoke ID", "revoke $(tercel token list | awk 'NR == 2 {print $1}')")
        if language == "python" and not re.search('"(network|kind|recipe|teacher)"', block):
            block = block.replace('"dataset": {', f'"network": {TINY}, "dataset": {{')
        command = (
            [sys.executable, "-c", block]
            if language == "python"
            else ["bash", "-ec", PRELUDE + block]
        )
        with (log := self.folder / f".{len(self.groups)}.log").open("w") as output:
            options = {"stdout": output, "stderr": output, "start_new_session": True}
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, **options)
            self.groups.append(process.pid)
            assert process.wait() == 0, f"{block}\n{log.read_text()}"
        return log.read_text()

    def checked_dataset(self):
        return self.client.dataset(self.client.add_dataset({"path": "leaves"})["id"], True)["id"]

    def hurry(self, done):
        """Stops each training after a few steps, as an impatient user may."""
        while not done.wait(0.3):
            with suppress(ApiError):
                for job in self.client.jobs()["items"]:
                    if job["status"] == "running" and job["progress"]["phase"] in STOPPABLE:
                        self.client.control(job["id"], "stop")

    def settle(self):
        """A job that was only posted need only be shown to start."""
        for listed in self.client.jobs()["items"][::-1]:
            for job in self.client.watch(listed["id"], interval=0.1):
                assert job["status"] != "failed", job["error"]
                if job["splits"] and job["kind"] == "train" and job["status"] == "running":
                    self.client.control(job["id"], "cancel")


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    draw_leaves(folder / "leaves", 8)
    draw_leaves(folder / "field-photos", 2, seed=1)
    shutil.make_archive(folder / "leaves", "zip", folder / "leaves")
    shutil.copy(folder / "leaves/rust/rust-000.jpg", folder / "leaf.jpg")
    for name in ("bccd", "traffic"):
        draw_boxes(folder / name, "voc", train=8)
    shutil.copy(folder / "leaf.jpg", folder / "smear.jpg")
    draw_volumes(folder / "msd-hippocampus", 7)
    shutil.copy(folder / "msd-hippocampus/images/case_0.nii.gz", folder / "scan.nii.gz")
    user, done = User(folder), threading.Event()
    threading.Thread(target=user.hurry, args=(done,), daemon=True).start()
    yield user
    done.set()
    left = [p for p in psutil.process_iter() if _group_of(p) in user.groups]
    for process in left:
        process.send_signal(signal.SIGTERM)
    psutil.wait_procs(left, 30)


def _group_of(process):
    with suppress(ProcessLookupError):
        return os.getpgid(process.pid)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    text = (REPOSITORY / page).read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = (REPOSITORY / page).parent / (target or Path(page).name)
        assert linked.exists()
        headings = re.findall("^#+ (.*)", linked.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "page", [PAGES[0], *(pytest.param(page, marks=pytest.mark.long) for page in PAGES[1:])]
)
def test_a_pages_commands_work(user, page):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (REPOSITORY / page).read_text(), re.S)
    outputs = [user.run(*block) for block in blocks if not block[1].startswith(RUN_ELSEWHERE)]
    if page == "README.md":
        assert re.search(r"leaf\.jpg +(healthy|rust|spot) \(", outputs[0])
    if page not in LAST:
        user.settle()

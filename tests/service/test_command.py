import csv
import json
import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from tercel import Client
from tercel.following import follow
from tercel.local import free_port
from tests.support.data import paint_classes, quick_spec


@pytest.mark.long
def test_train_evaluate_and_predict(tercel, colours):
    trained = tercel.command(
        "train", colours, "--name", "by command", "--max-minutes", 0.1, "--json"
    )
    job = json.loads(trained.stdout)
    assert (trained.returncode, job["name"], job["status"]) == (0, "by command", "succeeded")
    assert "tercel predict 'by command' FILE" in tercel.command("jobs", "by command").stdout
    assert "test: accuracy" in tercel.command("evaluate", "by command", colours).stdout
    answer = json.loads(
        tercel.command("predict", job["id"], colours / "test/red/0.png", "--json").stdout
    )
    assert answer["model"]["name"] == "by command"
    assert job["id"] in tercel.command("jobs").stdout
    assert "by command@1  yes" in tercel.command("models", "by command").stdout


def test_a_spec_file_is_overridden_by_flags(tercel, colours, tmp_path):
    (file := tmp_path / "job.json").write_text(json.dumps(quick_spec(colours, name="filed")))
    flags = ("--set", "train.epochs=1", "--set", "name=set 1", "--require", "accuracy=1")
    ran = tercel.command("train", file, *flags, "--task", "classification", "--json")
    job = json.loads(ran.stdout)
    assert (ran.returncode, job["error"]["code"]) == (1, "verification_failed")
    assert (job["name"], job["spec"]["train"]["epochs"], job["spec"]["train"]["lr"]) == (
        "set 1",
        1,
        3e-3,
    )


def test_a_folder_is_predicted_into_a_table(tercel, trained, tmp_path):
    folder = paint_classes(tmp_path / "new", 1, ["red", "green"])
    (folder / "notes.txt").write_text("No image.")
    (folder / "broken.png").write_text("No image either.")
    assert tercel.command("predict", "shared", folder, "--csv", tmp_path / "a.csv").returncode == 1
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["file"], row["label"], bool(row["error"])) for row in rows] == [
        (str(folder / "broken.png"), "", True),
        (str(folder / "green/0.png"), "green", False),
        (str(folder / "red/0.png"), "red", False),
    ]


def test_an_export_that_does_not_exist_is_refused(tercel, trained, tmp_path):
    assert (
        "no int8 graph" in tercel.command("export", "shared", tmp_path / "a.onnx", "--int8").stderr
    )
    assert tercel.command("export", "shared", tmp_path / "a.tflite").returncode == 2
    assert not list(tmp_path.iterdir())


def test_errors_are_one_line_and_a_failing_exit(tercel, tmp_path):
    (tmp_path / "diary.txt").write_text("No image, so it is not uploaded.")
    assert "Error (cannot_upload)" in tercel.command("train", tmp_path).stderr
    refused = tercel.command("train", tmp_path / "nowhere", "--json")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("Error (path_outside_data_roots)")
    assert "Change --port" in tercel.command("up", "--port", tercel.base_url.port).stderr


@pytest.mark.parametrize("module", ["tercel.cli", "tercel_worker.celery_app", "tercel_api.app"])
def test_only_jobs_and_inference_load_torch(module):
    script = f"import sys, {module}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_folder_that_the_service_cannot_see_is_uploaded(tercel, trained, tmp_path):
    folder = paint_classes(tmp_path / "elsewhere", 2)
    (folder / "red/loop").symlink_to(folder)
    ran = tercel.command("evaluate", "shared", folder, "--json")
    job = json.loads(ran.stdout)
    assert (ran.returncode, job["metrics"]["all"]["samples"]) == (0, 6)
    assert tercel.get(f"/datasets/{job['dataset_id']}").json()["name"] == "elsewhere"


def test_a_terminal_gets_a_bar_and_ctrl_c_leaves_the_job_running(tercel, endless):
    job_id, (screen, terminal) = tercel.submit(endless), pty.openpty()
    command = [sys.executable, "-m", "tercel", "watch", job_id]
    environment = os.environ | {"TERCEL_URL": tercel.url, "TERM": "xterm", "COLUMNS": "160"}
    watching, shown = subprocess.Popen(command, stderr=terminal, env=environment), b""
    while not re.search(rb"epoch \d+.*%.* left .*best accuracy", shown):
        shown += os.read(screen, 4096)
    watching.send_signal(signal.SIGINT)
    while f"tercel cancel {job_id}".encode() not in shown:
        shown += os.read(screen, 4096)
    assert (watching.wait(), tercel.job(job_id)["status"]) == (130, "running")
    assert tercel.command("cancel", job_id).returncode == 0
    assert tercel.command("watch", job_id).returncode == 4


def test_following_outlasts_a_break_in_the_connection(tercel, trained, capsys):
    class Broken(Client):
        breaks = 2

        def job(self, job_id):
            self.breaks -= 1
            self.url = tercel.url if self.breaks < 0 else f"http://127.0.0.1:{free_port()}"
            return super().job(job_id)

    assert follow(Broken(), trained["id"])["status"] == "succeeded"
    assert "reconnecting" in capsys.readouterr().err
    environment = os.environ | {"TERCEL_URL": f"http://127.0.0.1:{free_port()}"}
    assert subprocess.run([sys.executable, "-m", "tercel", "jobs"], env=environment).returncode == 3

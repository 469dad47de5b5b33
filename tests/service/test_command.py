import json
import subprocess
import sys

import pytest


def test_train_evaluate_and_predict(tercel, colours):
    trained = tercel.command(
        "train", colours, "--name", "by command", "--max-minutes", 0.1, "--json"
    )
    job = json.loads(trained.stdout)
    assert (trained.returncode, job["name"], job["status"]) == (0, "by command", "succeeded")
    assert "best so far" in trained.stderr
    assert "test: accuracy" in tercel.command("evaluate", "by command", colours).stdout
    answer = json.loads(
        tercel.command("predict", job["id"], colours / "test/red/0.png", "--json").stdout
    )
    assert answer["model"]["name"] == "by command"
    assert job["id"] in tercel.command("jobs").stdout
    assert "by command@1  yes" in tercel.command("models", "by command").stdout


def test_errors_are_one_line_and_a_failing_exit(tercel):
    refused = tercel.command("train", "/etc", "--json")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("Error (path_outside_data_roots)")
    assert "Change --port" in tercel.command("up", "--port", tercel.base_url.port).stderr


@pytest.mark.parametrize("module", ["tercel.cli", "tercel_worker.celery_app", "tercel_api.app"])
def test_only_jobs_and_inference_load_torch(module):
    script = f"import sys, {module}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

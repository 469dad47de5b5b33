import json
import shutil

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tercel.local import local_service
from tests.support.data import quick_spec
from tests.support.service import problem, running_tercel


def samples(response):
    families = text_string_to_metric_families(response.text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_requests_are_counted_and_logged_with_their_ids(tmp_path, root, colours):
    settings = {
        "TERCEL_LOG_FORMAT": "json",
        "TERCEL_LOG_LEVEL": "info",
        "TERCEL_MAX_QUEUED_JOBS": "1",
    }
    with (
        (tmp_path / "log").open("w") as log,
        local_service(tmp_path, [root], "--workers=0", env=settings, stderr=log) as service,
        httpx.Client(base_url=service.url, trust_env=False) as http,
    ):
        posted = http.post("/jobs", json=quick_spec(colours), headers={"x-request-id": "mine-1"})
        unknown = http.get("/jobs/users-text", headers={"x-request-id": "two words"})
        http.get("/users-text")
        assert problem(http.post("/jobs", json=quick_spec(colours)), 429) == "queue_full"
        figures = samples(http.get("/metrics"))
    assert (figures["tercel_jobs", "queued"], figures["tercel_jobs", "failed"]) == (1, 0)
    assert figures["tercel_workers",] == 0 < figures["tercel_oldest_queued_seconds",] < 600
    assert figures["tercel_requests_total", "/jobs/{job_id}", "404", "GET"] == 1
    assert figures["tercel_request_seconds_count", "/jobs", "POST"] == 2

    text = (tmp_path / "log").read_text()
    lines = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    by_id = {line.get("request_id"): line for line in lines}
    assert posted.headers["x-request-id"] == "mine-1"
    assert (by_id["mine-1"]["job_id"], by_id["mine-1"]["status"]) == (posted.json()["id"], 202)
    assert by_id[unknown.headers["x-request-id"]]["status"] == 404
    assert "two words" not in text
    assert "users-text" not in text + str(figures)


@pytest.mark.long
def test_readyz_and_the_doctor_name_the_part_that_fails(tmp_path, root):
    with running_tercel(tmp_path, root, "--workers=0") as tercel:
        shutil.rmtree(tmp_path / "store")
        (tmp_path / "store").touch()
        assert problem(tercel.get("/readyz"), 503) == "storage_unavailable"
        scored = tercel.command("doctor")
    states = dict(line.split()[:2] for line in scored.stdout.splitlines())
    assert scored.returncode == 1
    assert [part for part, state in states.items() if state == "failed"] == ["storage"]
    assert (states["database"], states["workers"]) == ("ok", "warning")


@pytest.mark.long
def test_a_live_backup_serves_its_models_and_finishes_its_running_job(
    tercel, trained, endless, colours, root, tmp_path
):
    photo, running = next(colours.rglob("*.png")), tercel.submit(endless)
    try:
        step = tercel.until(running, lambda job: job["best"])["best"]["step"]
        tercel.command("backup", tmp_path / "all.zip").check_returncode()
    finally:
        tercel.post(f"/jobs/{running}/cancel")
    tercel.command("restore", tmp_path / "all.zip", "--home", tmp_path / "new").check_returncode()
    with running_tercel(tmp_path / "new", root) as restored:
        assert restored.job(trained["id"]) == tercel.job(trained["id"])
        ours, theirs = (at.predict(trained["id"], photo).json() for at in (restored, tercel))
        assert ours["predictions"] == theirs["predictions"]
        restored.until(running, lambda job: job["attempt"] == 2 and job["progress"]["step"] > step)
        restored.post(f"/jobs/{running}/stop")
        assert restored.wait(running)["status"] == "succeeded"

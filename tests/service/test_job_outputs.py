import json

from tests.support.service import problem


def events(tercel, job_id, **headers):
    response = tercel.get(f"/jobs/{job_id}/events", headers=headers)
    assert response.headers["content-type"].startswith("text/event-stream")
    blocks = response.text.strip().split("\n\n")
    return [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]


def test_the_history_pages_through_training_and_validation(tercel, trained):
    path = f"/jobs/{trained['id']}/metrics"
    rows, query = [], {"limit": 7}
    while query.get("cursor", "first"):
        page = tercel.get(path, params=query).json()
        rows, query["cursor"] = rows + page["items"], page["next"]
    assert rows == tercel.items(path)
    assert [row["epoch"] for row in rows if row["split"] == "val"] == list(range(1, 11))
    assert {"lr", "loss", "cross_entropy", "accuracy"} <= rows[0]["values"].keys()


def test_the_stream_replays_from_the_last_event_and_ends_with_the_job(tercel, trained):
    everything = events(tercel, trained["id"])
    assert {"resolved", "metrics", "best", "verification"} <= {e["event"] for e in everything}
    assert json.loads(everything[-1]["data"])["status"] == "succeeded"
    assert events(tercel, trained["id"], **{"Last-Event-ID": everything[4]["id"]}) == everything[5:]
    headers = {"Last-Event-ID": everything[-1]["id"]}
    again = tercel.get(f"/jobs/{trained['id']}/events", headers=headers)
    assert (again.status_code, again.content) == (204, b"")


def test_the_log_tells_the_story(tercel, trained):
    assert "passed best_reloads" in tercel.get(f"/jobs/{trained['id']}/logs").text


def test_artifacts_can_be_fetched_but_nothing_beside_them(tercel, trained):
    base = f"/jobs/{trained['id']}/artifacts"
    (model,) = [item for item in tercel.items(base) if item["name"].endswith("safetensors")]
    assert len(tercel.get(model["url"]).content) == model["size"]
    gone = tercel.get(f"{base}/attempt-1/checkpoints/best.pt")
    assert model["name"] in gone.json()["detail"]
    for name in ("%2e%2e/%2e%2e/%2e%2e/tercel.db", f"/{tercel.home}/tercel.db", "a%00b"):
        assert problem(tercel.get(f"{base}/{name}"), 404) == "artifact_not_found"


def test_jobs_are_listed_newest_first(tercel, trained):
    jobs = tercel.items("/jobs")
    assert [job["created_at"] for job in jobs] == sorted(
        (j["created_at"] for j in jobs), reverse=True
    )
    assert trained["id"] in [job["id"] for job in tercel.items("/jobs", status="succeeded")]
    assert tercel.items(f"/jobs/{trained['id']}/bad-cases") == trained["bad_cases"]

import pytest
from fastapi.testclient import TestClient

from tercel_api.app import create_app
from tercel_core.errors import RunFailed
from tercel_core.state.migrate import migrate
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings
from tests.support.data import paint_classes, quick_spec
from tests.support.service import problem


@pytest.fixture(scope="module")
def contest(tercel, root):
    folder = paint_classes(root / "contest", 30)
    good = quick_spec(folder, train={"epochs": 8})
    bad = quick_spec(folder, train={"epochs": 1, "lr": 1e-5})
    return folder, [tercel.succeed(spec) for spec in (good, bad, good)]


def test_only_a_version_that_is_no_worse_becomes_champion(tercel, contest):
    _, jobs = contest
    assert [job["model"]["promotion"]["promoted"] for job in jobs] == [True, False, True]
    assert "12 validation samples" in jobs[1]["model"]["promotion"]["detail"]
    versions = tercel.get("/models/contest").json()["versions"]
    assert len({version["data_revision"] for version in versions}) == 1
    for version, job in zip(versions, jobs, strict=True):
        assert (version["job_id"], version["spec"]) == (job["id"], job["spec"])
        assert version["metrics"]["test"] == job["metrics"]["test"]


def test_a_comparison_shows_what_the_worse_version_broke(tercel, contest):
    folder, jobs = contest
    found = tercel.get("/models/contest/compare?a=1&b=contest@2").json()
    scores = [job["metrics"]["val"]["accuracy"] for job in jobs[:2]]
    assert [found["a"], found["b"]] == pytest.approx(scores)
    assert found["interval"][0] <= found["difference"] <= found["interval"][1] < 0
    assert {case["sample"] for case in found["broken"]} == {
        c["sample"] for c in jobs[1]["bad_cases"]
    }
    assert found["per_class"].keys() == {path.name for path in folder.iterdir()}
    assert problem(tercel.get("/models/contest/compare?a=9"), 404) == "version_not_found"


def test_rollbacks_undo_promotions_in_turn_and_all_is_on_record(tercel, contest):
    folder, jobs = contest

    def served(reference):
        return tercel.predict(reference, folder / "red/0.png").json()["model"]["version"]

    assert [served(name) for name in ("contest", "contest@2", jobs[0]["id"])] == [3, 2, 1]
    assert tercel.post("/models/contest/promote", json={"version": 2}).json()["champion"] == 2
    assert [tercel.post("/models/contest/rollback").json()["champion"] for _ in "ab"] == [3, 1]
    assert problem(tercel.post("/models/contest/rollback"), 409) == "nothing_to_roll_back"
    changes = [
        (c["how"], c["previous"], c["version"]) for c in tercel.items("/models/contest/history")
    ]
    assert changes[::-1] == [
        *(("automatic", None, 1), ("automatic", 1, 3), ("promotion", 3, 2)),
        *(("rollback", 2, 3), ("rollback", 3, 1)),
    ]
    assert tercel.delete(f"/jobs/{jobs[0]['id']}").status_code == 204
    assert not (tercel.home / "store/jobs" / jobs[0]["id"]).exists()
    assert served("contest") == 1
    assert tercel.get("/models/contest/compare?a=1&b=3").json()["difference"] == 0


def test_a_full_store_is_not_blamed_on_the_imported_file(tercel, trained, tmp_path, monkeypatch):
    def refuse(*_):
        raise RunFailed("disk_full", "The bucket is full.")

    bundle = tercel.get("/models/shared/versions/1/export").content
    migrate((service := Service.connect(Settings(home=tmp_path))).database)
    monkeypatch.setattr(service.store, "write", refuse)
    with TestClient(create_app(service), base_url="http://127.0.0.1") as api:
        answer = api.post("/models/import", content=bundle).json()
    assert (answer["code"], answer["detail"]) == ("disk_full", "The bucket is full.")


def test_a_bundle_is_imported_whole_or_not_at_all(tercel, trained, colours):
    bundle = tercel.get("/models/shared/versions/1/export?format=bundle").content
    for is_first in (True, False):
        added = tercel.post("/models/import", files={"file": bundle}, data={"name": "née shared"})
        assert (added.status_code, added.json()["promotion"]["promoted"]) == (201, is_first)
    assert added.json()["metrics"]["test"] == trained["metrics"]["test"]
    ours, theirs = (
        tercel.predict(n, colours / "test/red/0.png").json() for n in ("shared", "née shared")
    )
    assert theirs["predictions"][0]["score"] == pytest.approx(
        ours["predictions"][0]["score"], abs=1e-4
    )
    assert problem(tercel.get("/models/née shared/compare"), 409) == "not_comparable"

    other_network = bundle.replace(b'\\"test_resnet\\"', b'\\"hf-hub:a/bc\\"')
    for damaged in (bundle[:-9], bundle[:-9] + b"different", other_network, b"no model"):
        refused = tercel.post("/models/import?name=never", content=damaged)
        assert problem(refused, 422) == "damaged_bundle"
    assert problem(tercel.post("/models/import?name=a/b", content=bundle), 422)
    assert problem(tercel.get("/models/never"), 404)
    assert problem(tercel.post("/predict", content=b"x"), 422) == "model_required"

import pytest
from playwright.sync_api import expect
from safetensors.numpy import load

from tests.support.browser import watched_page
from tests.support.data import quick_spec
from tests.support.servers import eventually
from tests.support.service import running_tercel


@pytest.mark.long
def test_pruning_frees_what_it_says_and_leaves_all_that_serves_or_resumes(
    tmp_path, root, colours, endless
):
    def on_disk():
        files = [file.stat() for file in (tmp_path / "store").rglob("*") if file.is_file()]
        return sum({each.st_ino: each.st_size for each in files}.values())

    with running_tercel(tmp_path, root, TERCEL_KEEP_CHECKPOINTS_DAYS="1") as tercel:
        done, photo = tercel.succeed(quick_spec(colours, name="a")), colours / "test/red/0.png"
        paused = tercel.until(tercel.submit(endless), lambda job: job["best"])["id"]
        tercel.post(f"/jobs/{paused}/cancel")
        tercel.wait(paused)
        eventually(lambda: not tercel.runners())
        answer, kept = tercel.predict("a", photo).json(), tercel.items(f"/jobs/{paused}/artifacts")
        before = tercel.get("/disk").json()
        assert before["bytes"] == on_disk()
        assert {each["id"] for each in before["largest"]} == {"a@1", done["id"], paused}
        assert "tercel disk --prune" in tercel.command("disk").stdout
        with watched_page(tercel.url) as (page, _):
            page.goto("/#/disk")
            page.get_by_role("button", name="Free").click()
            expect(page.get_by_role("button", name="Free")).to_have_count(0)
        assert before["bytes"] - on_disk() == before["prunable_bytes"] > 0
        assert tercel.items(f"/jobs/{paused}/artifacts") == kept
        assert tercel.get(done["bad_cases"][0]["image_url"]).is_success
        assert tercel.predict("a", photo).json() == answer
        assert tercel.predict(done["id"], photo).json() == answer


@pytest.mark.long
def test_a_job_and_its_version_take_under_three_times_the_weights(tercel, colours):
    job = tercel.succeed(quick_spec(colours, {"backbone": "resnet18"}, name="heavy"))
    exported = load(tercel.get("/models/heavy/versions/1/export").content)
    weights = sum(array.nbytes for name, array in exported.items() if "/" not in name)
    assert "attached/onnx/fp32" in exported

    def taken():
        items = tercel.get("/disk").json()["largest"]
        return sum(item["bytes"] for item in items if item["id"] in (job["id"], "heavy@1"))

    eventually(lambda: weights < taken() <= 3 * weights)

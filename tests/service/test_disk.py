import pytest
from playwright.sync_api import expect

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

    with running_tercel(tmp_path, root) as tercel:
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
        tercel.delete("/models/a?expected_champion=1").raise_for_status()
        assert tercel.predict(done["id"], photo).json()["predictions"][0]["label"] == "red"

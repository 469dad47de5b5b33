import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_images
from tests.support.boxes import box_spec
from tests.support.browser import watched_page
from tests.support.data import (
    FORMULA,
    MARKUP,
    MISLABELLED,
    QUICK,
    paint_awkward_classes,
    quick_spec,
)
from tests.support.masks import mask_spec
from tests.support.service import problem, running_tercel

IN_TRAIN, IN_VAL = MISLABELLED
WRITING = re.compile("^(Accept|Check|Delete|Evaluate|Exclude|Promote|Re[lst]|Roll|Run|Start|Undo)")
NARROW = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def tercel(tmp_path_factory, root, weights_folder):
    home = tmp_path_factory.mktemp("home")
    with running_tercel(home, root, TERCEL_WEIGHTS_DIR=str(weights_folder)) as service:
        yield service


@pytest.fixture(scope="module")
def job(tercel, colours):
    return tercel.succeed(quick_spec(colours))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_a_zip_through_a_review_to_a_prediction(tercel, tmp_path):
    folder = paint_awkward_classes(tmp_path / "awkward")
    with watched_page(tercel.url) as (page, _):
        page.goto("/")
        page.get_by_role("link", name="Train a model").click()
        page.set_input_files("input[type=file]", shutil.make_archive(folder, "zip", folder))
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
        spec = QUICK | {"train": QUICK["train"] | {"epochs": 10**5, "eval_interval": 20}}
        page.get_by_label("More of the spec").fill(json.dumps(spec))
        press(page, "Start training")
        expect(page.get_by_text("samples a second")).to_be_visible()
        expect(page.locator(".chart circle").nth(3)).to_be_attached()
        press(page, "Cancel")
        press(page, "Resume")
        expect(page.get_by_text("attempt 2")).to_be_visible()
        expect(page.get_by_text("samples a second")).to_be_visible()
        press(page, "Stop and keep")
        expect(page.get_by_text("Version 1 became the champion")).to_be_visible()
        expect(page.get_by_text("Training was stopped at step")).to_be_visible()
        expect(page.get_by_text("Succeeded")).to_be_visible()

        page.get_by_role("link", name=f"1 of {FORMULA} taken for {MARKUP}").click()
        page.get_by_role("button", name=IN_VAL.rpartition("/")[2]).press("Enter")
        expect(page.get_by_alt_text("Where the model looked")).to_have_js_property("complete", True)
        page.keyboard.type("xua")
        expect(page.get_by_role("dialog").get_by_text(f"Relabelled as {MARKUP}")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name=IN_VAL.rpartition("/")[2])).to_be_focused()
        page.get_by_role("link", name="Suspects").click()
        press(page, "Accept all")
        expect(page.get_by_role("link", name="2 corrections")).to_be_visible()

        press(page, "Retrain and compare")
        expect(page.get_by_text("samples a second")).to_be_visible()
        press(page, "Stop and keep")
        page.get_by_role("link", name="Compare the versions").click()
        expect(page.get_by_text("the same 24 samples and labels")).to_be_visible()
        for verb, champion in (("Roll back", 1), ("Promote", 2)):
            press(page, verb)
            expect(page.get_by_text(f"version {champion} answers for this name")).to_be_visible()
        page.set_input_files("input[type=file]", folder / IN_VAL)
        expect(page.locator("[aria-live] strong")).to_have_text(MARKUP)

        page.get_by_role("link", name="Jobs").click()
        for version in (1, 2):
            page.get_by_label(f"Overlay awkward@{version}").check()
        press(page, "Overlay curves")
        expect(page.locator(".chart").first.locator("polyline")).to_have_count(2)
        assert page.locator("main script, main b, main img[src=x]").count() == 0
    (dataset,) = tercel.items("/datasets")
    corrections = tercel.items(f"/datasets/{dataset['id']}/corrections")
    assert {row["sample"]: row["label"] for row in corrections} == MISLABELLED


@pytest.mark.long
def test_boxes_and_masks_have_their_own_captions_and_overlays(tercel, root):
    boxes, masks, brief = root / "drawn boxes", root / "drawn masks", {"epochs": 1}
    draw_boxes(boxes, "yolo", train=8)
    draw_images(masks, 12)
    kinds = [
        (box_spec(boxes, train=brief), boxes, "mAP50", "missed", "div"),
        (mask_spec(masks, train=brief), masks, "IoU", "Dice", "canvas"),
    ]
    with watched_page(tercel.url) as (page, _):
        for spec, folder, metric, caption, overlay in kinds:
            job = tercel.succeed(spec)
            page.goto(f"/#/jobs/{job['id']}")
            expect(page.locator(".figures")).to_contain_text(metric)
            page.get_by_role("link", name="With any error").click()
            page.locator(".tile").first.click()
            expect(page.get_by_role("dialog")).to_contain_text(caption)
            expect(page.get_by_text("Relabel as")).to_have_count(0)
            press(page, "Close")
            page.get_by_role("link", name="Try the model").click()
            page.set_input_files("input[type=file]", folder / job["bad_cases"][0]["sample"])
            expect(page.locator(f".tried {overlay}.overlay")).to_be_visible()


@pytest.mark.parametrize("is_listed", [True, False])
def test_an_unknown_kind_of_target_is_shown_plainly(tercel, colours, job, is_listed):
    (task,) = (task for task in tercel.items("/tasks") if task["name"] == job["task"])
    listing = {"items": [task | {"target": "points", "corrections": []}] * is_listed, "next": None}
    with watched_page(tercel.url) as (page, _):
        page.route("/tasks?*", lambda route: route.fulfill(json=listing))
        page.goto(f"/#/jobs/{job['id']}")
        expect(page.locator(".figures")).to_contain_text("Validation accuracy")
        expect(page.locator(".chart").first.locator("polyline")).to_have_count(1)
        page.locator(".figures").get_by_role("link", name="Mistakes").click()
        page.get_by_role("button", name="really red.png").click()
        expect(page.get_by_role("dialog")).to_contain_text("Wrong class error")
        expect(page.get_by_text("Relabel as")).to_have_count(0)
        press(page, "Close")
        page.get_by_role("link", name="Try the model").click()
        page.set_input_files("input[type=file]", colours / "test/red/0.png")
        expect(page.get_by_role("row", name="abstain false")).to_be_visible()


@pytest.mark.long
def test_with_a_token_on_a_narrow_screen(tercel, job):
    """This and the next come last, as a token closes the service for good."""
    token = tercel.command("token", "create", "--scope", "write").stdout.strip()
    with watched_page(tercel.url, **NARROW) as (page, complaints):
        page.goto("/")
        page.get_by_label("Token").fill(token)
        press(page, "Sign in")
        expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
        assert all("401" in complaint for complaint in complaints)
        complaints.clear()
        assert page.evaluate("document.cookie + JSON.stringify(localStorage)").count(token) == 0
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 20, 26)"
        tabs = [f"jobs/{job['id']}/{tab}" for tab in ("overview", "labels", "log", "mistakes")]
        for address in ("new", "datasets", "models", "models/colours", *tabs):
            page.goto(f"/?{address}#/{address}")
            expect(page.locator("main h1")).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == 375, address
        page.locator(".tile").first.click()
        press(page, "Exclude")
        expect(page.get_by_role("dialog").get_by_text("Excluded")).to_be_visible()
        (cookie,) = page.context.cookies()

    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    headers = {"cookie": f"{cookie['name']}={cookie['value']}", "origin": "http://127.0.0.1:1"}
    assert (
        problem(tercel.delete(f"/jobs/{job['id']}", headers=headers), 403) == "origin_not_allowed"
    )


@pytest.mark.long
def test_a_reader_sees_nothing_that_writes_and_is_signed_out_truthfully(tercel, job):
    token = tercel.command("token", "create", "--scope", "read").stdout.strip()
    with watched_page(tercel.url) as (page, complaints):
        page.goto("/")
        for typed in ("wrong", token):
            page.get_by_label("Token").fill(typed)
            press(page, "Sign in")
            expect(page.get_by_text("That token is unknown")).to_be_visible()
        page.get_by_role("link", name="Data", exact=True).click()
        dataset = page.locator("td a").first.get_attribute("href")[2:]
        tabs = [f"jobs/{job['id']}/{tab}" for tab in ("overview", "labels", "mistakes")]
        for address in ("datasets", dataset, "models/colours", *tabs):
            page.goto(f"/?{address}#/{address}")
            expect(page.locator("main h1")).to_be_visible()
            assert page.get_by_role("button", name=WRITING).all_inner_texts() == [], address
            expect(page.get_by_role("link", name="New job")).to_be_hidden()
        page.locator(".tile").first.click()
        expect(page.get_by_role("dialog").get_by_role("button", name=WRITING)).to_have_count(0)
        page.keyboard.press("x")
        press(page, "Close")

        page.route("/session", lambda route: route.abort(), times=1)
        press(page, "Sign out")
        expect(page.get_by_text("The service does not answer. Check")).to_be_visible()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        listed = tercel.command("token", "list").stdout.splitlines()
        (line,) = (line for line in listed if " read " in line)
        tercel.command("token", "revoke", line.split()[0]).check_returncode()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert all("401" in complaint or "ERR_FAILED" in complaint for complaint in complaints)
        complaints.clear()

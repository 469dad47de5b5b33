from io import BytesIO

import nibabel
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import scans
from tests.support.browser import settle, watched_page
from tests.support.data import UPRIGHT, encoded, rotated_webp

pytestmark = pytest.mark.long

LAPTOP = {"viewport": {"width": 1366, "height": 660}, "has_touch": True}


@pytest.fixture(scope="module")
def _page(tercel):
    with watched_page(tercel.url, **LAPTOP) as (page, _):
        yield page


@pytest.fixture
def page(_page):
    yield _page
    _page.unroute_all()
    _page.goto("about:blank")


def open_worst(page, job):
    page.goto(f"/#/jobs/{job['id']}/mistakes")
    page.locator(".tile").first.click()


def drop(page, files):
    payloads = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    page.set_input_files("input[type=file]", payloads)


def placed(page, inner, pane=0):
    """The left, top and width of something in a frame, in the frame's sides."""
    frame = page.locator(".frame").nth(pane)
    outer, box = frame.bounding_box(), frame.locator(inner).bounding_box()
    left, top = ((box[a] - outer[a]) / outer[side] for a, side in (("x", "width"), ("y", "height")))
    return pytest.approx((left, top, box["width"] / outer["width"]), abs=0.02)


def point(page, across, down):
    box = page.locator(".frame").first.bounding_box()
    return {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}


def test_pictures_zoom_and_pan_together_by_keyboard_wheel_pointer_and_touch(page, label_review):
    open_worst(page, label_review.job)
    expect(page.get_by_alt_text("The image")).to_have_js_property("naturalWidth", 384)
    page.keyboard.press("+")
    page.keyboard.press("Shift+ArrowRight")
    assert placed(page, ".zoomed") == (-0.45, -0.25, 1.5) == placed(page, ".zoomed", 1)
    expect(page.get_by_text("1 of 3")).to_be_visible()
    page.keyboard.press("0")
    page.mouse.move(**point(page, 0.25, 0.75))
    page.mouse.wheel(0, -250)
    expect(page.get_by_text("2×")).to_be_visible()  # noqa: RUF001
    assert placed(page, ".zoomed") == (-0.25, -0.75, 2)
    page.mouse.down()
    page.mouse.move(**point(page, 0.9, 0.95))
    page.mouse.up()
    assert placed(page, ".zoomed") == (0, -0.55, 2)  # It stops at the picture's edge.
    page.mouse.dblclick(**point(page, 0.5, 0.5))
    touch = page.context.new_cdp_session(page)
    for kind, spread in (("touchStart", 0.1), ("touchMove", 0.2), ("touchMove", 0.3)):
        fingers = [point(page, 0.5 + side * spread, 0.5) for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.get_by_text("3×")).to_be_visible()  # noqa: RUF001
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("2 of 3")).to_be_visible()
    assert placed(page, ".zoomed") == (0, 0, 1)
    assert label_review.verdicts() == {}


def test_nearest_images_are_in_sight_and_can_be_corrected(page, label_review):
    worst = label_review.job["bad_cases"][0]
    neighbour = worst["nearest"][2]["sample"]
    open_worst(page, label_review.job)
    button = page.get_by_title(neighbour)
    expect(page.get_by_alt_text("The image")).to_have_js_property("naturalWidth", 384)
    box = button.bounding_box()
    assert box["y"] + box["height"] <= page.locator(".decide").bounding_box()["y"] < 660
    button.dblclick()
    expect(page.get_by_alt_text("The mistake")).to_have_attribute("src", worst["image_url"])
    page.keyboard.type("ax")  # A is for the mistake, which is no longer the one being decided.
    expect(button).to_contain_text("Excluded")
    assert label_review.verdicts() == {neighbour: ("excluded", None)}
    settle(page)
    page.keyboard.press("Escape")
    expect(page.get_by_alt_text("Where the model looked")).to_be_visible()
    page.keyboard.press("u")
    expect(button).not_to_contain_text("Excluded")
    assert label_review.verdicts() == {}


def test_an_evaluations_nearest_images_take_no_decision(page, label_review):
    """They are of other data than its corrections are."""
    job = label_review.job
    served = label_review.tercel.job(job["id"]) | {"kind": "evaluate"}
    page.route(f"/jobs/{job['id']}", lambda route: route.fulfill(json=served))
    open_worst(page, job)
    page.locator(".nearest button").first.click()
    expect(page.get_by_text("It is in the training data")).to_be_visible()
    expect(page.locator(".decide")).to_have_count(0)


def test_a_volume_scrolls_and_keeps_its_zoom(page, volume_job):
    first = volume_job["bad_cases"][0]["slice"]
    open_worst(page, volume_job)
    expect(page.get_by_text(f"Slice {first} of")).to_be_visible()
    pixels = page.get_by_alt_text("Truth").get_attribute("src")
    page.keyboard.press("+")
    page.keyboard.press("ArrowUp")
    expect(page.get_by_text(f"Slice {first + 1} of")).to_be_visible()
    assert page.get_by_alt_text("Truth").get_attribute("src") != pixels
    assert placed(page, ".difference", 3) == (-0.25, -0.25, 1.5)
    page.mouse.move(**point(page, 0.5, 0.5))
    page.mouse.wheel(0, 100)
    expect(page.get_by_text(f"Slice {first} of")).to_be_visible()
    page.get_by_label("Slice").fill("15")
    expect(page.get_by_text("Slice 15 of")).to_be_visible()


def test_try_it_takes_a_series_as_one_volume(page, volume_job, root):
    slices = scans.series(nibabel.load(root / "organs/images/case_4.nii.gz"))
    page.goto("/#/models/organs?try=1")
    drop(page, {f"{n}.dcm": content for n, content in enumerate(slices)})
    expect(page.get_by_text("0.dcm and 15 more files")).to_be_visible()
    expect(page.get_by_label("Slice")).to_have_attribute("max", "15")
    expect(page.locator(".tried .legend")).to_contain_text("liver: ")
    page.get_by_label("Show the answer").uncheck()
    expect(page.locator(".tried canvas")).to_be_hidden()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the mask").click()
    assert download.value.suggested_filename == "0_predicted.nii.gz"


def test_try_it_draws_boxes_and_scores_on_the_decoded_pixels(page, box_review):
    def with_a_box_on_the_bright_corner(route):
        answer = route.fetch(post_data=sent, headers={"content-type": "image/*"}).json()
        corners = {"xmin": 0, "ymin": 4, "xmax": 16, "ymax": 16}
        answer["predictions"][0]["boxes"] = [{"label": "red", "score": 0.87, **corners}]
        route.fulfill(json=answer)

    page.route("/predict?*", with_a_box_on_the_bright_corner)
    for sent in (rotated_webp(), encoded(Image.fromarray(UPRIGHT), "TIFF")):
        page.goto(f"/?{len(sent)}#/models/{box_review.job['name']}?try=1")
        drop(page, {"image": sent})
        expect(page.locator(".box")).to_have_text("red 87%")
        assert placed(page, ".box") == (0, 4 / 48, 0.5)
        seen = Image.open(BytesIO(page.locator(".frame").screenshot())).convert("L")
        assert seen.width / seen.height == pytest.approx(32 / 48, abs=0.01)
        assert np.abs(np.asarray(seen.resize((2, 3), 0), int) - UPRIGHT[8::16, 8::16]).max() < 20


def test_try_it_answers_the_latest_drop(page, trained, colours):
    held = []
    page.route("/predict?*", lambda route: held.append(route), times=1)
    page.goto("/#/models/shared?try=1")
    for colour in ("red", "green"):
        with page.expect_request("/predict?*"):
            page.set_input_files("input[type=file]", colours / f"test/{colour}/0.png")
    expect(page.locator(".tried strong")).to_have_text("green")
    with page.expect_request_finished(lambda request: "/predict" in request.url):
        held[0].continue_()
    page.wait_for_timeout(300)
    assert page.locator(".tried strong").inner_text() == "green"

import json
import re
import shutil

import nibabel
import numpy as np
import pytest
from playwright.sync_api import expect

from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import draw_volumes, save_volume
from tests.support.browser import watched_page
from tests.support.data import MARKUP, paint_awkward_classes, paint_classes, quick_spec
from tests.support.datasets import ready

pytestmark = pytest.mark.long


@pytest.fixture
def page(tercel):
    with watched_page(tercel.url) as (page, complaints):
        page.complaints = complaints
        yield page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def slow_writes(page):
    """Holds each write back until a double click is over, and returns the list of them."""
    writes = []

    def hold(route):
        if route.request.method != "GET":
            writes.append(route.request.method)
            page.wait_for_timeout(300)
        route.continue_()

    page.route(lambda url: "/static/" not in url, hold)
    return writes


def test_findings_lead_to_their_files_and_the_browser_filters(tercel, root, page):
    folder = paint_awkward_classes(root / "browsed")
    for number in range(30):
        (folder / f"train/{MARKUP}/broken {number}.png").write_text("no image")
    shutil.copy(folder / f"train/{MARKUP}/1.png", folder / f"test/{MARKUP}/copy.png")
    page.goto(f"/#{ready(tercel, folder)}")
    expect(page.locator(".few .drawn img")).to_have_count(6)
    unreadable, copies = (
        page.locator(".note", has_text=t) for t in ("cannot be read", "same file")
    )
    unreadable.get_by_text("List them all").click()
    button(unreadable, "Show more").click()
    expect(unreadable.get_by_role("row").filter(has_text="not an image")).to_have_count(30)
    expect(unreadable.get_by_role("link", name="See the samples")).to_have_count(0)
    copies.get_by_text("List them all").click()
    expect(copies.get_by_role("row").nth(1)).to_have_text(
        f"test/{MARKUP}/copy.pngtrain/{MARKUP}/1.png"
    )
    copies.get_by_role("link", name="See the samples").click()
    expect(page.locator(".tile")).to_have_count(2)
    page.get_by_label("Finding").select_option("")
    expect(page.locator(".tile")).to_have_count(48)
    button(page, "Show more").click()
    expect(page.locator(".tile")).to_have_count(96)
    page.get_by_label(re.compile("^Split")).select_option("test")
    expect(page.locator(".tile")).to_have_count(13)
    page.get_by_label(re.compile("^Class")).select_option(MARKUP)
    expect(page.locator(".tile strong")).to_have_text([MARKUP] * 5)
    assert page.locator("main script, main b, main img[src=x]").count() == 0


def test_boxes_and_masks_are_drawn_where_they_were_read(tercel, root, page):
    drawn = draw_boxes(root / "browsed boxes", "voc", train=4)
    page.goto(f"/#{ready(tercel, root / 'browsed boxes')}/samples?split=val")
    page.locator(".tile").nth(1).click()
    dialog, (label, *corners) = page.get_by_role("dialog"), drawn["val"]["val 1"][0]
    expect(dialog.locator(".box").first).to_have_text(label)
    box, image = (dialog.locator(part).first.bounding_box() for part in (".box", "img"))
    overlay = dialog.locator(".overlay").bounding_box()
    assert (image, image["width"] / image["height"]) == (overlay, pytest.approx(1.5, abs=0.01))
    found = [box["x"] - image["x"], box["width"], box["y"] - image["y"], box["height"]]
    wanted = [corners[0], corners[2] - corners[0], corners[1], corners[3] - corners[1]]
    assert [side * 96 / image["width"] for side in found] == pytest.approx(wanted, abs=1.1)

    for path in draw_volumes(root / "browsed volumes", 4).glob("labels/*"):
        mask = np.asarray(nibabel.load(path).dataobj)
        save_volume(path, mask * (np.arange(mask.shape[2]) > 0).astype(mask.dtype))
    dataset = ready(tercel, root / "browsed volumes")
    first = tercel.items(f"{dataset}/samples")[0]
    page.goto(f"/#{dataset}/samples")
    page.locator(".tile").first.locator("canvas").click()
    expect(dialog).to_contain_text(f"Slice {first['slice']} of")
    is_drawn = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    assert dialog.locator("canvas").evaluate(is_drawn)
    dialog.get_by_label("Slice").fill("0")
    expect(dialog).to_contain_text("Slice 0 of")
    assert not dialog.locator("canvas").evaluate(is_drawn)


def test_a_remedy_is_set_on_the_page_and_each_button_acts_once(tercel, root, page):
    paint_classes(folder := root / "remedied", 8, ("red", "green"))
    shapes = {f"{p.parent.name}/{p.name}": {"bbox": [1, 2, 9, 9]} for p in folder.glob("*/*")}
    (folder / "regions.json").write_text(json.dumps(shapes))
    writes, asked = slow_writes(page), []
    page.on("dialog", lambda dialog: asked.append(dialog.message))
    page.goto("/#/new")
    page.get_by_label("Path").fill(str(folder))
    button(page, "Check the data").dblclick()
    refusal = page.locator(".note.bad")
    expect(refusal).to_contain_text("a format that Tercel reads")
    button(refusal, "Format").first.click()
    expect(page.get_by_label("Format")).to_be_focused()
    page.get_by_label("Format").select_option("class_folders")
    page.get_by_label("Test share").fill("0")
    button(page, "Check with these settings").dblclick()
    expect(page.get_by_text("14 training, 2 validation")).to_be_visible()
    expect(page.get_by_text("checked ")).to_be_visible()

    page.get_by_label("More of the spec").fill(json.dumps(quick_spec("", dataset={})))
    button(page, "Start training").dblclick()
    page.wait_for_url("**/jobs/*")
    tercel.wait(job_id := page.url.rpartition("/")[2])
    paint_classes(folder, 8, ("blue",))
    page.go_back()
    button(page, "Check again").dblclick()
    expect(page.get_by_role("cell", name="blue", exact=True)).to_be_visible()
    page.goto(f"/#/jobs/{job_id}")
    page.locator("main .soft").get_by_role("link", name="remedied").last.click()
    expect(page.get_by_role("cell", name="green", exact=True)).to_be_visible()
    expect(page.get_by_role("cell", name="blue", exact=True)).to_have_count(0)

    page.get_by_role("link", name="its latest report").click()
    button(page, "Delete").dblclick()
    expect(page.get_by_role("heading", name="Data sets")).to_be_visible()
    (question,) = asked
    assert "retrained:\nremedied (training, " in question
    assert writes == ["POST", "POST", "POST", "POST", "DELETE"]


def test_zips_that_are_dropped_together_or_in_turn_are_all_read(colours, tmp_path, page):
    train, val, test = (
        shutil.make_archive(tmp_path / split, "zip", colours / split)
        for split in ("train", "val", "test")
    )
    (tmp_path / "empty.zip").touch()
    page.goto("/#/new")
    page.set_input_files("input[type=file]", tmp_path / "empty.zip")
    expect(page.locator(".note.bad")).to_have_text(
        "That file is empty. Choose another; a folder must be zipped first."
    )
    assert "422" in page.complaints.pop()
    page.route("/datasets", lambda route: None, times=1)  # The first upload is still under way.
    with page.expect_request("/datasets"):
        page.set_input_files("input[type=file]", [train, val])
    page.set_input_files("input[type=file]", test)
    expect(page.get_by_text("48 training, 18 validation, 15 test")).to_be_visible()

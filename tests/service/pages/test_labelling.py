"""The editor: what is drawn in a browser is what the service keeps, to the pixel."""

import io
import json
from functools import partial

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from testkit.drawn_masks import draw_images
from tests.support.boxes import box_spec
from tests.support.browser import watched_page
from tests.support.data import encoded
from tests.support.labelling import StoredSet, colour_of, paint_unlabelled, zip_of
from tests.support.masks import mask_spec
from tests.support.service import running_tercel

WIDTH, HEIGHT = 96, 64
CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Editor:
    def __init__(self, page, size=(WIDTH, HEIGHT)):
        self.page, self.size, self.element = page, size, page.locator(".editor")

    @property
    def sample(self):
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)
        return self.element.get_attribute("data-sample")

    def on_screen(self, x, y):
        place = self.page.locator(".surface").bounding_box()
        return place["x"] + x * place["width"] / self.size[0], place["y"] + y * place[
            "height"
        ] / self.size[1]

    def drag(self, start, end):
        self.page.mouse.move(*self.on_screen(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(*end), steps=2)
        self.page.mouse.up()

    def click(self, *points):
        for point in points:
            self.page.mouse.click(*self.on_screen(*point))

    def zoom_on(self, point):
        self.page.mouse.move(*self.on_screen(*point))
        self.page.mouse.wheel(0, -200)
        expect(self.page.locator(".editor .enlarged")).to_have_count(1)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def submit(self, key="Enter"):
        sample = self.sample
        self.press(key)
        expect(self.page.locator(f".editor[data-sample='{sample}']")).to_have_count(0)
        return sample


def scenes(count):
    """A bright square on noise. Every other file is stored on its side, with an EXIF rotation."""
    rng, files, boxes = np.random.default_rng(0), {}, {}
    for number in range(count):
        x, y = int(rng.integers(12, 50)), int(rng.integers(10, 26))
        pixels = rng.integers(0, 90, (HEIGHT, WIDTH, 3), np.uint8)
        pixels[y : y + 24, x : x + 24] = 250
        (exif := Image.Exif())[ExifTags.Base.Orientation] = 6 if number % 2 else 1
        name, stored = f"{rng.bytes(3).hex()}x.png", np.rot90(pixels, number % 2)
        files[name], boxes[name] = (
            encoded(Image.fromarray(stored), exif=exif),
            [x, y, x + 24, y + 24],
        )
    return files, boxes


@pytest.mark.long
def test_a_zip_of_unlabelled_images_becomes_a_served_detector(tmp_path, root):
    files, boxes = scenes(14)
    (tmp_path / "squares.zip").write_bytes(zip_of(files))
    service = partial(running_tercel, tmp_path / "home", root, HF_HOME=str(tmp_path / "hub"))
    with service() as tercel, watched_page(tercel.url) as (page, _):
        page.goto("/#/new")
        page.get_by_label("The images have no labels yet").check()
        page.get_by_label("What to label").select_option("detection")
        page.get_by_label("Classes").fill("smudge, square")
        page.locator("input[type=file]").set_input_files(tmp_path / "squares.zip")
        page.get_by_role("link", name="Label them").click()
        editor, drawn = Editor(page), {}
        for number in range(12):
            left, top, right, bottom = box = boxes[editor.sample]
            if number % 3 == 0:
                editor.zoom_on((left + 12, top + 12))
            editor.press("2")
            if number < 4:  # Too small and misplaced, then moved and resized, beside one too many.
                editor.drag((left + 4, top + 3), (right - 2, bottom - 4))
                editor.drag((left + 12, top + 11), (left + 8, top + 8))
                editor.drag((right - 6, bottom - 7), (right, bottom))
                editor.press("Escape")
                editor.drag((left + 5, top + 5), (left + 11, top + 11))
                editor.press("1", "Delete", "u", "u", "u")
            else:
                editor.drag((right, bottom), (left, top))
            drawn[editor.submit()] = box
        stored = StoredSet(tercel, page.url.split("/")[-2])
        page.get_by_role("link", name="Back to the data set").click()
        spec = box_spec(root, train={"epochs": 4})
        more = json.dumps({"network": spec["network"], "train": spec["train"]})
        page.get_by_label("More of the spec").fill(more)
        page.get_by_role("button", name="Start training").click()
        page.wait_for_url("**/jobs/*")
        assert tercel.wait(page.url.split("/")[-1])["status"] == "succeeded"

    with service() as tercel:
        stored.tercel = tercel
        labelled = {n: s for n, s in stored.samples().items() if s["split"] != "unlabelled"}
        assert {n: [[b[c] for c in CORNERS] for b in s["boxes"]] for n, s in labelled.items()} == {
            name: [box] for name, box in drawn.items()
        }
        assert {(s["origin"], *s["classes"]) for s in labelled.values()} == {("drawn", "square")}
        export, checked = stored.exported(format="coco"), 0
        for split in ("train", "val", "test"):
            coco = json.loads(export.read(f"annotations/instances_{split}.json"))
            for image, box in zip(coco["images"], coco["annotations"], strict=True):
                pixels = np.asarray(Image.open(export.open(f"images/{split}/{image['file_name']}")))
                rows, columns = (pixels[..., 0] == 250).nonzero()
                assert box["bbox"] == [columns.min(), rows.min(), 24, 24]
                checked += 1
        assert checked == 12
        answer = tercel.post("/predict", content=next(iter(files.values()))).json()
        assert "boxes" in answer["predictions"][0]
        assert all("boxes" in item["suggested"] for item in stored.queue()["items"])


def test_a_mask_is_corrected_in_review_by_polygon_and_brush(tercel, root):
    def mask():
        return np.array(
            Image.open(io.BytesIO(tercel.get(stored.samples()[name]["mask_url"]).content))
        )

    job = tercel.succeed(mask_spec(draw_images(root / "redrawn", 12), train={"epochs": 1}))
    stored = StoredSet(tercel, tercel.post(f"/jobs/{job['id']}/dataset").json()["id"])
    name = job["bad_cases"][0]["sample"]
    stored.ready()
    expected = mask()
    rows, columns = np.indices(expected.shape) + 0.5
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/jobs/{job['id']}/mistakes")
        page.locator(".tile").first.click()
        page.keyboard.press("e")
        editor = Editor(page, expected.shape[::-1])
        assert editor.sample == name
        editor.zoom_on((1, 1))
        editor.click((4, 3), (20, 3), (20, 15), (4, 15))
        editor.press("Enter")
        expected[3:15, 4:20] = 1
        editor.press("b")
        editor.drag((2, 17), (21, 17))
        editor.press("u", "e", *"[" * 4, "]", "]")
        editor.drag((8.5, 8.5), (14.5, 8.5))
        expected[np.hypot(columns - columns.clip(8.5, 14.5), rows - 8.5) <= 1.5] = 0
        editor.submit()
        expect(page.locator("dialog").get_by_text("Edited")).to_be_visible()
    np.testing.assert_array_equal(mask(), expected)
    export = stored.exported()
    (entry,) = (
        e for e in export.infolist() if e.comment == name.encode() and "masks/" in e.filename
    )
    np.testing.assert_array_equal(Image.open(export.open(entry)), expected)


def test_classes_take_one_key_and_a_grid_takes_several_images(tercel, root):
    stored = StoredSet.unlabelled(
        tercel, paint_unlabelled(root / "keyed", {"red": 20, "green": 20})
    )
    with watched_page(tercel.url) as (page, _):
        page.goto(f"/#/datasets/{stored.id}/label")
        editor = Editor(page)
        wrong = editor.submit("3")
        assert editor.sample != wrong
        editor.submit("u")
        assert (editor.sample, stored.splits()[wrong]) == (wrong, "unlabelled")
        typed = [editor.submit("12"[colour_of(editor.sample) == "green"]) for _ in range(4)]
        stored.queue()
        page.reload()
        accepted = editor.submit()
        colour = colour_of(editor.sample)
        editor.press("g")
        expect(page.locator(".choice")).to_have_count(12)
        for tile in page.locator(".choice").all():
            if colour_of(tile.locator("img").get_attribute("alt")) != colour:
                tile.click()
        ticked = page.locator(".choice input:checked").count()
        editor.submit()
    labelled = {n: s for n, s in stored.samples().items() if s["split"] != "unlabelled"}
    assert len(labelled) == 5 + ticked > 6
    assert all(sample["label"] == colour_of(name) for name, sample in labelled.items())
    assert {name for name, sample in labelled.items() if sample["origin"] == "drawn"} == set(typed)
    assert labelled[accepted]["origin"] == "accepted"

"""A reading is used only if it accounts for the files."""

import os
import random

import pytest

from tercel_core.data.readers.registry import readers_for
from tercel_core.errors import InvalidInput
from tests.support import layouts as to
from tests.support.layouts import CLASSES, SCENES, Scene, each, side_of, table, write
from tests.support.reading import found, read, refusal

FOLDERS = each("{side}/{label}/{stem}.jpg")
YOLO = each("{side}/images/{stem}.jpg") | each("{side}/labels/{stem}.txt", to.yolo)
GOOD = {
    "class_folders": FOLDERS,
    "label_table": each("images/{stem}.jpg")
    | {"labels.csv": table("file,label,split", [(s.name, s.label, side_of(s)) for s in SCENES])},
    "yolo": YOLO | {"data.yaml": "names: [bolt, nut]"},
    "voc": each("{side}/{stem}.jpg") | each("{side}/{stem}.xml", to.voc),
    "labelme": each("{side}/{stem}.jpg")
    | each("{side}/{stem}.json", lambda s: to.labelme(s, "rectangle")),
    "mask_folders": each("images/{side}/{stem}.jpg") | each("masks/{side}/{stem}.png", Scene.mask),
}
CLUTTER = {
    "README.md": "# Parts\nBoxes: 1 2 3 4. See p0.jpg, whose label is bolt.",
    "README.roboflow.txt": "12 images, annotated with boxes 640 640 1 2",
    "LICENSE": "Apache",
    "prepare.py": "boxes = [[1, 2, 3, 4]]",
    "run.sh": "python prepare.py",
    "params.yaml": "lr: 0.1\nbox: 7.5\nanchors: [10, 13, 16, 30]",
    "dataset_info.json": {"features": {"label": {"names": CLASSES}}, "size": 12},
}
METADATA = table("file,region,width,taken", [(s.name, "a", 32, n) for n, s in enumerate(SCENES)])
CAPTIONS = "file_name,text\n" + "".join(f"{s.name},a part on a bench at {s.x0}\n" for s in SCENES)


def reading(manifest, with_splits=True):
    def target(sample):
        if hasattr(sample.target, "boxes"):
            return sample.target.boxes
        return sample.target_digest or sample.target

    samples = ((s.digest, target(s), with_splits and s.split) for s in manifest.samples)
    return manifest.classes, sorted(samples)


@pytest.mark.parametrize("format", GOOD)
def test_clutter_changes_nothing(tmp_path, format):
    clean = read(write(tmp_path, GOOD[format]))
    cluttered = read(write(tmp_path, CLUTTER))
    assert (cluttered.format, cluttered.findings) == (format, clean.findings)
    assert reading(cluttered) == reading(clean)


@pytest.mark.parametrize("format", ["class_folders", "yolo", "mask_folders"])
@pytest.mark.parametrize("text", [METADATA, CAPTIONS], ids=["metadata", "captions"])
def test_a_table_of_notes_is_counted_and_changes_nothing(tmp_path, format, text):
    clean = read(write(tmp_path, GOOD[format]))
    noted = read(write(tmp_path, {"metadata.csv": text}))
    assert (reading(noted), found(noted)["table_not_used"]) == (reading(clean), ["metadata.csv"])


def test_captions_beside_images_are_counted(tmp_path):
    captions = each("{side}/{label}/{stem}.txt", lambda s: f"a photo of a {s.label} on a bench")
    assert len(found(read(write(tmp_path, FOLDERS | captions)))["unused_files"]) == len(SCENES)


def test_unknown_annotations_are_refused_with_what_was_seen_and_the_field_that_chooses(tmp_path):
    write(tmp_path, FOLDERS | each("{side}/{label}/{stem}.json", lambda s: {"at": s.corners}))
    error = refusal(tmp_path)
    assert error.code == "ambiguous_layout"
    for part in ("12 images", "test/bolt/p10.json", "dataset.format 'class_folders'", "bolt, nut"):
        assert part in error.detail
    for chosen in (read(tmp_path, format="class_folders"), read(tmp_path, task="classification")):
        assert (chosen.classes, len(found(chosen)["unused_annotations"])) == (CLASSES, 12)


def test_one_stray_annotation_gets_only_a_finding(tmp_path):
    stray = {"train/bolt/p0.json": to.labelme(SCENES[0], "rectangle")}
    manifest = read(write(tmp_path, FOLDERS | stray))
    assert (manifest.classes, found(manifest)["unused_annotations"]) == (CLASSES, list(stray))


def test_two_formats_tie_unless_they_say_the_same(tmp_path):
    write(tmp_path, GOOD["yolo"] | {"a.json": to.coco(to.coco_box)})
    assert read(tmp_path).format == "coco"
    write(tmp_path, {"a.json": to.coco(lambda s: to.coco_box(s._replace(x1=s.x1 + 6)))})
    assert all(f"dataset.format '{name}'" in refusal(tmp_path).detail for name in ("coco", "yolo"))
    assert found(read(tmp_path, format="yolo"))["unused_annotations"] == ["a.json"]
    assert read(tmp_path, format="first_match").format == "coco"


def test_boxes_beside_masks_need_the_task(tmp_path):
    write(tmp_path, GOOD["mask_folders"] | {"a.json": to.coco(to.coco_box)})
    assert "task (" in refusal(tmp_path).detail
    formats = [read(tmp_path, task=task).format for task in ("detection", "segmentation")]
    assert formats == ["coco", "mask_folders"]


def test_half_in_one_format_and_half_in_another_is_not_read_as_negatives(tmp_path):
    texts = dict(list(each("{side}/labels/{stem}.txt", to.yolo).items())[::2])
    others = dict(list(each("{side}/labels/{stem}.json", lambda s: {"at": s.box}).items())[1::2])
    write(tmp_path, each("{side}/images/{stem}.jpg") | texts | others)
    assert refusal(tmp_path).code == "ambiguous_layout"


def test_a_wrong_format_is_named_with_the_remedy(tmp_path):
    write(tmp_path, FOLDERS)
    assert "Did you mean 'labelme'" in refusal(tmp_path, format="lableme").detail
    assert "not for detection" in refusal(tmp_path, task="detection", format="tag_table").detail
    assert refusal(tmp_path, format="coco").code == "no_annotations"


@pytest.mark.parametrize(
    "pattern",
    [
        "{side}_set/{side}_set/{label}/{stem}.jpg",
        "seg_{side}/seg_{side}/{label}/{stem}.jpg",
        "parts/parts-{side}/{label}/{stem}.jpg",
        "{side}/images/{label}/{stem}.jpg",
        "{label}/{side}/{stem}.jpg",
    ],
)
def test_classes_are_found_among_folders_for_splits(tmp_path, pattern):
    expected = reading(read(write(tmp_path / "plain", FOLDERS)))
    assert reading(read(write(tmp_path / "other", each(pattern)))) == expected


def test_nested_classes_are_named_in_a_finding_and_can_be_chosen(tmp_path):
    nested = {f"{'ab'[n % 2]}/{'wxyz'[n % 4]}/{s.name}": s.photo() for n, s in enumerate(SCENES)}
    assert found(read(write(tmp_path, nested)))["nested_folders"] == ["a/w", "a/y", "b/x", "b/z"]
    assert read(tmp_path, format="nested_folders").classes == list("wxyz")


def test_flat_split_folders_are_no_classes(tmp_path):
    write(tmp_path, each("train/{label}.{n}.jpg") | each("test/{n}.jpg"))
    assert "dataset.format 'name_prefixes'" in refusal(tmp_path).detail
    assert read(tmp_path, format="name_prefixes").classes == CLASSES
    assert "doubtful_layout" in found(read(tmp_path, format="class_folders"))


@pytest.mark.parametrize("name", ["NA", "None", "null", "nan", "N/A"])
def test_a_class_may_be_named_like_a_missing_value_but_a_number_may_not(tmp_path, name):
    def classes(others):
        rows = [(s.name, [name, *others][n % 3]) for n, s in enumerate(SCENES)]
        return read(write(tmp_path, {"a.csv": table("file,label", rows)})).classes

    write(tmp_path, each("{stem}.jpg"))
    assert set(classes(["EU", "SA"])) == {name, "EU", "SA"}
    assert name not in ("NA", "nan") or classes([0, 1]) == ["0", "1"]


def labelled(header, cells):
    rows = [(s.name, *cells[n % len(cells)]) for n, s in enumerate(SCENES)]
    return each("images/{stem}.jpg") | {"a.csv": table(f"file,{header}", rows)}


@pytest.mark.parametrize(
    ("files", "task"),
    [
        (labelled("labels", [["rust"], ["scab"], ["rust scab"]]), "multi_label"),
        (labelled("tags", [["rust|dry leaf"], ["scab|rust"]]), "multi_label"),
        (labelled("rust,scab,severity", [[1, 0, 3], [1, 1, 2], [0, 0, 0]]), "multi_label"),
        (each("train/good/{n}.png") | each("test/{label}/{n}.png"), "anomaly"),
    ],
)
def test_labels_choose_their_task(tmp_path, files, task):
    assert read(write(tmp_path, files)).format in [reader.format for reader in readers_for(task)]


def test_measurements_are_not_taken_for_classes(tmp_path):
    files = labelled("age", [[n + 0.5] for n in range(12)])
    assert "the task regression" in refusal(write(tmp_path, files)).detail


def test_names_of_several_words_are_one_class(tmp_path):
    names = ["green apple", "red apple", "red pepper"]
    assert read(write(tmp_path, labelled("label", [[name] for name in names]))).classes == names


def with_unknown_annotations(files, rng):
    def word():
        return "".join(rng.choices("bdfgklmnprstvz", k=5))

    key, suffix = word(), rng.choice(["json", "xml", "txt", "csv", "yaml", word()[:3]])
    content = rng.choice(
        [
            lambda s: f'{{"{key}": [{list(s.box)}]}}',
            lambda s: f'<{key} at="{s.x0} {s.y0} {s.x1} {s.y1}"/>',
            lambda s: f"{s.label};{s.x0};{s.y0};{s.x1};{s.y1}",
            lambda s: f"{key}: {s.label}",
        ]
    )
    if rng.random() < 0.3:
        return files | {f"{key}.{suffix}": "\n".join(f"{s.name} {content(s)}" for s in SCENES)}
    folders = {name.rpartition("/")[2]: name.rpartition("/")[0] for name in files}
    is_beside, tail = rng.random() < 0.5, rng.choice(["", ".jpg", f"_{key}"])
    added = {
        f"{folders[s.name] if is_beside else key}/{s.stem}{tail}.{suffix}": content(s)
        for s in SCENES
    }
    return added | files


def with_other_folders(files, rng):
    """Wraps all, doubles or renames folders that are not classes, or puts one inside them."""
    names = sorted({part for name in files for part in name.split("/")[:-1]} - set(CLASSES))
    word = rng.choice(["Daten", "v2", "export", "final", "2024"])
    change = rng.choice(
        [
            lambda part: f"{part}/{part}",
            lambda part: f"{part}/{word}",
            lambda part: f"{word}_{part}",
            lambda part: f"{part}{word.title()}",
            lambda part: part.upper(),
            lambda part: part[::-1],
        ]
    )
    sides = {"train", "val", "test"}
    chosen = rng.choice(
        [names, [n for n in names if n in sides], [n for n in names if n not in sides]]
    )
    above = rng.choice(["", f"{word}/"])
    return {
        above + "/".join(change(p) if p in chosen else p for p in name.split("/")): content
        for name, content in files.items()
    }


ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "20"))
CHANGES = [
    [with_unknown_annotations],
    [with_other_folders],
    [with_unknown_annotations, with_other_folders],
]
# These say nothing of a layout.
ABOUT_COUNTS = {"rare_classes", "class_missing_from_split"}


@pytest.mark.parametrize("format", GOOD)
def test_a_changed_data_set_is_read_the_same_or_says_so(tmp_path, format):
    clean, rng = read(write(tmp_path / "clean", GOOD[format])), random.Random(format)
    outcomes = set()
    for number in range(ROUNDS):
        files = GOOD[format]
        for change in rng.choice(CHANGES):
            files = change(files, rng)
        try:
            manifest = read(write(tmp_path / str(number), files))
        except InvalidInput:
            outcomes.add("refused")
            continue
        said = found(manifest).keys() - found(clean).keys() - ABOUT_COUNTS
        # Folders whose names no longer say anything cannot give splits.
        has_splits = not any("niart" in name for name in files)
        is_same = reading(manifest, has_splits) == reading(clean, has_splits)
        outcomes.add("same" if is_same else "said")
        assert is_same or said, sorted(files)
        assert said or len(files) == len(GOOD[format]), sorted(files)
    assert "same" in outcomes

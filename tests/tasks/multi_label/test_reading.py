import pytest

from tests.support.layouts import SCENES, each, labelme, table, write
from tests.support.reading import found, read, refusal

TAGS = [(), ("dry leaf",), ("rust",), ("dry leaf", "rust")]
EXPECTED = {f"images/{s.name}": TAGS[n % 4] for n, s in enumerate(SCENES)}


def tagged(header, cells, name="a.csv"):
    rows = [(s.name, *cells[n % len(cells)]) for n, s in enumerate(SCENES)]
    return each("images/{stem}.jpg") | {name: table(f"file,{header}", rows)}


def flags(no, yes):
    return tagged("dry leaf,rust", [[no, no], [yes, no], [no, yes], [yes, yes]])


def with_flags(scene):
    tags = EXPECTED[f"images/{scene.name}"]
    return labelme(scene, "polygon") | {"shapes": [], "flags": {t: t in tags for t in TAGS[3]}}


@pytest.mark.parametrize(
    "files",
    [
        *(flags(*pair) for pair in [(0, 1), ("", "x"), ("False", "True"), ("no", "Yes"), (-1, 1)]),
        *(flags(*pair) for pair in [("0.00", "1.00"), ("0.000e+00", "1.000e+00")]),
        tagged("labels", [[""], ["dry leaf"], ["rust"], ["rust; dry leaf"]]),
        tagged("labels", [["[]"], ["['dry leaf']"], ['["rust"]'], ["['rust' 'dry leaf']"]]),
        tagged("Finding Labels,age", [["", 1], ["dry leaf", 2], ["rust", 3], ["dry leaf|rust", 4]]),
        each("images/{stem}.jpg") | each("images/{stem}.json", with_flags),
    ],
)
def test_each_spelling_gives_the_same_tags_and_keeps_images_with_none(tmp_path, files):
    manifest = read(write(tmp_path, files))
    assert manifest.classes == ["dry leaf", "rust"]
    assert {sample.name: sample.target for sample in manifest.samples} == EXPECTED


def test_other_columns_are_named_and_the_spec_chooses_among_tags(tmp_path):
    cells = [[0, 0, 0, 0], [1, 0, 2, 1], [0, 1, 3, 0], [1, 1, 4, 1]]
    folder = write(tmp_path, tagged("miner,rust,severity,flash", cells))
    assert found(read(folder))["columns_not_tags"] == ["severity"]
    chosen = read(folder, classes=["rust", "miner"])
    assert (chosen.classes, found(chosen)["classes_not_listed"]) == (["rust", "miner"], ["flash"])
    assert {tag for sample in chosen.samples for tag in sample.target} == {"rust", "miner"}
    assert "Did you mean 'rust'" in refusal(folder, classes=["miner", "rusty"]).detail


def test_copies_in_several_folders_are_one_image_with_several_tags(tmp_path):
    both = {"bolt/also.png": SCENES[1].photo()}
    manifest = read(write(tmp_path, each("{label}/{stem}.png") | both), task="multi_label")
    assert sorted(len(sample.target) for sample in manifest.samples) == [1] * 11 + [2]


def test_a_rare_tag_is_trained_on_and_validated(tmp_path):
    cells = [[1, 0, 1], [1, 1, 1]] + [[1, 1, 0], [1, 0, 0]] * 5
    manifest = read(write(tmp_path, tagged("a,b,rare", cells)))
    assert sorted(s.split for s in manifest.samples if "rare" in s.target) == ["train", "val"]
    assert "rare" in found(manifest)["rare_classes"]


def test_a_column_of_tags_beside_one_of_classes_changes_nothing(tmp_path):
    files = tagged("label,tags", [["bolt", "dark|wet"], ["nut", "dark"], ["nut", "wet|old"]])
    assert read(write(tmp_path, files)).classes == ["bolt", "nut"]


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!", "about 1"])
def test_one_odd_cell_costs_its_row_and_not_its_tag(tmp_path, cell):
    cells = [[cell, 0], *([[1, 0], [0, 1], [1, 1], [0, 0]] * 3)]
    manifest = read(write(tmp_path, tagged("dry leaf,rust", cells)))
    assert {s.name: s.target for s in manifest.samples} == dict(list(EXPECTED.items())[1:])
    assert found(manifest)["unreadable_annotations"] == ["a.csv:2"]


def test_a_row_of_totals_is_no_image(tmp_path):
    files = flags(0, 1)
    manifest = read(write(tmp_path, files | {"a.csv": files["a.csv"].rstrip() + "\nTotal,6,6\n"}))
    assert {sample.name: sample.target for sample in manifest.samples} == EXPECTED


@pytest.mark.parametrize("text", ["", "file,rust,scab\n"])
def test_the_images_folder_is_never_the_only_tag(tmp_path, text):
    folder = write(tmp_path, each("images/{stem}.jpg") | {"a.csv": text})
    assert "List each image's file name and tags" in refusal(folder, task="multi_label").detail

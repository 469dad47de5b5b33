import os
import shutil

import pytest

from tercel_core.context import RunContext
from tercel_core.data.readers.classes.class_folders import read_class_folders
from tercel_core.data.walk import list_files
from tercel_core.errors import InvalidInput
from tercel_core.roots import locate
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.classification.task import Classification
from tests.support.data import paint_classes


def layout(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return read_class_folders(list_files(folder, [folder]))


def checked(folder, classes=None):
    task, spec = Classification(), parse_spec({"dataset": {"path": "."}, "classes": classes})
    return task.review(task.read(list_files(folder, None), spec, RunContext(folder / ".out")))


def found(manifest):
    return {finding.code: finding.samples for finding in manifest.findings}


def test_wrappers_and_litter_are_looked_past(tmp_path):
    manifest = layout(
        tmp_path,
        *("README.md", "a/b/LICENSE", "__MACOSX/a/._1.jpg", "a/b/cat/Thumbs.db"),
        *("a/b/.ipynb_checkpoints/1.jpg", "a/b/cat/é 1.JPG", "a/b/狗/day 2/no suffix"),
    )
    assert [(s.name, s.target) for s in manifest.samples] == [
        ("a/b/cat/é 1.JPG", "cat"),
        ("a/b/狗/day 2/no suffix", "狗"),
    ]
    assert not manifest.findings


def test_split_folders_go_by_many_names(tmp_path):
    manifest = layout(tmp_path, "Training/a/1.jpg", "valid/b/1.jpg", "test_set/a/1.jpg")
    assert manifest.counts() == {"train": 1, "val": 1, "test": 1}
    assert manifest.classes == ["a", "b"]


def test_a_class_may_be_called_train(tmp_path):
    assert layout(tmp_path, "train/1.jpg", "bus/1.jpg").classes == ["bus", "train"]


def test_numbered_classes_are_in_numeric_order(tmp_path):
    assert layout(tmp_path, "10/1.jpg", "2/1.jpg", "1/1.jpg").classes == ["1", "2", "10"]


def test_images_without_a_class_are_named(tmp_path):
    manifest = layout(tmp_path, "train/a/1.jpg", "train/b/1.jpg", "test/1.jpg", "loose.jpg")
    assert found(manifest) == {"unlabelled_files": ["loose.jpg", "test/1.jpg"]}


@pytest.mark.parametrize(("names", "code"), [((), "empty_dataset"), (("1.jpg",), "no_classes")])
def test_a_folder_without_classes_is_refused(tmp_path, names, code):
    with pytest.raises(InvalidInput) as refusal:
        layout(tmp_path, *names)
    assert refusal.value.code == code


def test_paths_and_links_may_not_leave_the_roots(tmp_path):
    root, outside = paint_classes(tmp_path / "root", 1), paint_classes(tmp_path / "root2", 1)
    (root / "red/loop").symlink_to(root)
    assert len(list_files(root, [root])) == 3
    (root / "link").symlink_to(outside)
    for path in ("../root2", str(outside), "link"):
        with pytest.raises(InvalidInput, match="outside the data roots"):
            locate(path, [root])
    with pytest.raises(InvalidInput, match="link that leaves"):
        list_files(root, [root])


def test_broken_files_are_named_and_left_out(tmp_path):
    paint_classes(tmp_path, 2)
    (tmp_path / "red/cut.png").write_bytes((tmp_path / "red/0.png").read_bytes()[:500])
    (tmp_path / "red/gone.png").symlink_to("nowhere")
    (tmp_path / os.fsdecode(b"red/latin\xe9.png")).touch()
    os.mkfifo(tmp_path / "red/pipe.png")
    manifest = checked(tmp_path)
    assert len(manifest.samples) == 6
    assert found(manifest)["unreadable_files"] == [
        f"red/{stem}.png" for stem in ("cut", "gone", "latin\\xe9", "pipe")
    ]


def test_copies_across_splits_and_classes_are_findings(tmp_path):
    paint_classes(tmp_path / "train", 2)
    paint_classes(tmp_path / "val", 1, classes=["red"])
    shutil.copy(tmp_path / "train/blue/0.png", tmp_path / "val/red/copy.png")
    findings = found(checked(tmp_path))
    copies = ["train/blue/0.png", "val/red/copy.png"]
    assert findings["duplicates_across_splits"] == findings["conflicting_labels"] == copies
    assert findings["class_missing_from_split"] == ["blue in val", "green in val"]


def test_the_class_list_orders_selects_or_names(tmp_path):
    paint_classes(tmp_path, 1)
    chosen = checked(tmp_path, ["red", "blue"])
    assert (chosen.classes, found(chosen)["classes_not_listed"]) == (["red", "blue"], ["green"])
    with pytest.raises(InvalidInput, match="no folder for pink"):
        checked(tmp_path, ["red", "pink"])
    for number, name in enumerate(["red", "green", "blue"]):
        (tmp_path / name).rename(tmp_path / str(number))
    assert [sample.target for sample in checked(tmp_path, ["r", "g", "b"]).samples] == list("rgb")

"""What a student is given beside its labelled images, and what its teacher has seen."""

import shutil
from types import SimpleNamespace

import pytest
from PIL import Image

from tercel.drawn_leaves import draw_leaves
from tercel_core.errors import InvalidInput
from tercel_core.inference.bundle_file import packed_digests, write_bundle
from tercel_core.pipeline.seen import used_for
from tercel_core.pipeline.unlabelled import read_unlabelled
from tercel_core.runs.train import read_for_training
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.job import parse_spec
from tests.support.data import paint_classes
from tests.support.runs import Run


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    draw_leaves((folder := tmp_path_factory.mktemp("labelled")) / "leaves", 7)
    spec = parse_spec({"dataset": {"path": str(folder / "leaves")}})
    return read_for_training(spec, Run(folder / "out").context)[2]


def test_damaged_files_and_copies_are_left_out(manifest, tmp_path):
    folder = paint_classes(tmp_path / "more", 2, ["red"])
    shutil.copy(folder / "red/0.png", folder / "twice.png")
    for split in ("train", "val"):
        shutil.copy(manifest.of(split)[0].path, folder / f"{split}.jpg")
    held_out = Image.open(manifest.of("test")[0].path)
    held_out.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / "flipped.png")
    (folder / "broken.jpg").write_bytes(b"no image")
    (folder / "notes.txt").write_text("No image either.")
    run = Run(tmp_path / "out")
    samples = read_unlabelled(DatasetSpec(path=str(folder)), manifest, run.context)
    assert [(s.shape, len(s.digest), s.target) for s in samples] == [((32, 40), 32, None)] * 2
    assert {event.warning.code: event.warning.samples for event in run.of("warning")} == {
        "unreadable_files": ["broken.jpg"],
        "unlabelled_copies": ["flipped.png", "train.jpg", "val.jpg"],
    }


@pytest.mark.parametrize(
    ("path", "cause"),
    [("..", "outside"), ("absent", "not exist"), ("empty", "no images"), ("linked", "leaves the")],
)
def test_an_error_names_the_field(manifest, tmp_path, path, cause):
    for name in ("empty", "linked"):
        (tmp_path / name).mkdir()
    (tmp_path / "linked/a.jpg").symlink_to(manifest.samples[0].path)
    context = Run(tmp_path / "out", data_roots=[tmp_path]).context
    with pytest.raises(InvalidInput, match=f"^unlabelled.*{cause}"):
        read_unlabelled(DatasetSpec(path=path), manifest, context)


def test_what_the_teacher_was_trained_on_counts_as_seen(manifest, tmp_path):
    seen, tested = (manifest.of("val")[n].digest for n in (0, 1))
    digests = {"digests/train": packed_digests({seen}), "digests/test": packed_digests({tested})}
    write_bundle(tmp_path / "teacher", {}, {}, digests)
    plan = SimpleNamespace(manifest=manifest, earlier_model=None, teacher=tmp_path / "teacher")
    assert used_for("train", plan) == {seen, *(s.digest for s in manifest.of("train"))}
    assert tested not in used_for("test", plan)

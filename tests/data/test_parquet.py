import pytest

from testkit.drawn_masks import draw_images
from testkit.packing import as_shards, picture_cell, write_shard
from tests.support.reading import essence, found, read, refusal

CLASSES = ["red", "green", "blue"]


@pytest.fixture(scope="module")
def images(colours):
    return sorted((colours / "train").rglob("*.png"))


def test_shards_give_the_folders_samples_in_the_schemas_class_order(colours, tmp_path):
    for split, name in {"train": "train", "val": "validation", "test": "test"}.items():
        as_shards(sorted((colours / split).rglob("*.png")), CLASSES, tmp_path / "data" / name)
    (tmp_path / "README.md").write_text("# Colours")
    manifest = read(tmp_path)
    assert (manifest.format, manifest.classes) == ("parquet", CLASSES)
    assert essence(manifest)[1] == essence(read(colours))[1]
    assert any(sample.name.endswith(" really red.png") for sample in manifest.of("val"))


def test_columns_are_inferred_or_named(images, tmp_path):
    columns = {
        "img": [path.read_bytes() for path in images],
        "fine": [CLASSES.index(path.parent.name) for path in images],
        "coarse": [int(path.parent.name == "red") for path in images],
        "plant": [path.stem for path in images],
    }
    shard = write_shard(
        tmp_path / "a.parquet", columns, {"fine": CLASSES, "coarse": ["cold", "warm"]}
    )
    assert "has fine, coarse. Name it in dataset.label_column" in refusal(shard).detail
    manifest = read(shard, label_column="coarse", split={"group_column": "plant"})
    assert manifest.classes == ["cold", "warm"]
    assert len({(sample.group, sample.split) for sample in manifest.samples}) == 16


def test_rows_with_no_label_or_no_image_are_named(images, tmp_path):
    cells, labels = [picture_cell(p) for p in images], [n % 3 for n in range(len(images))]
    cells[0], labels[1] = None, -1
    shard = write_shard(
        tmp_path / "a.parquet", {"image": cells, "label": labels}, {"label": CLASSES}
    )
    findings = found(read(shard))
    assert (findings["unreadable_files"], findings["unlabelled_files"]) == (
        ["images/0"],
        ["images/1 1.png"],
    )


def test_a_second_image_column_is_a_mask(tmp_path):
    folder = draw_images(tmp_path / "drawn", 8)
    columns = {
        name: [picture_cell(folder / inner / f"{n}.png") for n in range(8)]
        for name, inner in {"annotation": "masks", "image": "images"}.items()
    }
    packed, plain = read(write_shard(tmp_path / "a.parquet", columns)), read(folder)
    assert packed.classes == plain.classes
    assert {(s.digest, s.target_digest) for s in packed.samples} == {
        (s.digest, s.target_digest) for s in plain.samples
    }

"""Seeded damage to every kind of file that describes a data set gives only Tercel's own errors."""

import json
import shutil

import pytest

from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import as_synapse, draw_volumes
from testkit.packing import as_shards
from tests.support.damage import ROUNDS, noticed_damage
from tests.support.data import paint_classes


def make(kind, folder):
    """Draws a data set, and returns the pattern of the files to damage."""
    if kind in ("coco", "voc", "yolo", "annotation_lines"):
        draw_boxes(folder, kind, train=3, shape=(32, 32))
        return r"\.(json|xml|txt|yaml)$"
    if kind in ("dataset.json", "synapse"):
        volumes = draw_volumes(folder.with_name("volumes"), 5, shape=(8, 8, 3))
        (volumes / "dataset.json").write_text('{"labels": {"0": "none", "1": "a", "2": "b"}}')
        as_synapse(volumes, folder) if kind == "synapse" else volumes.rename(folder)
        return r"\.(json|txt|npz)$" if kind == "synapse" else r"\.json$"
    loose = paint_classes(folder.with_name("loose"), 2)
    rows = [(f"{p.parent.name}{p.name}", p.parent.name, p) for p in sorted(loose.rglob("*.png"))]
    folder.mkdir()
    if kind == "parquet":
        as_shards([path for *_, path in rows], ["red", "green", "blue"], folder / "train", 1)
    elif kind in ("zip", "tar", "gztar"):
        shutil.make_archive(folder / "a", kind, loose)
    else:
        text = [json.dumps({"file": n, "label": c, "split": "train"}) for n, c, _ in rows]
        text = (
            ["file,label,split", *(f"{n},{c},train" for n, c, _ in rows)] if kind == "csv" else text
        )
        (folder / f"a.{kind}").write_text("\n".join(text))
        (folder / "classes.txt").write_text("red\ngreen\nblue")
        for name, _, path in rows:
            path.rename(folder / name)
    return r"(?<!\.png)$"


@pytest.mark.parametrize(
    "kind",
    [
        "coco",
        "voc",
        "yolo",
        "annotation_lines",
        "dataset.json",
        "synapse",
        "csv",
        "jsonl",
        "parquet",
        "zip",
        "tar",
        "gztar",
    ],
)
def test_damage_gives_a_manifest_or_our_error(tmp_path, kind):
    pattern = make(kind, folder := tmp_path / "data")
    assert noticed_damage(folder, kind, pattern, ROUNDS)

"""Seeded damage to every kind of file that describes a data set gives only Tercel's own errors."""

import json
import os
import random
import re
import shutil

import pytest

from tercel_core.errors import TercelError
from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import as_synapse, draw_volumes
from testkit.packing import as_shards
from tests.support.data import paint_classes
from tests.support.reading import read

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
PIECES = [
    *(
        b"",
        b"\0",
        b"\xff",
        b"\n",
        b"\r",
        b",",
        b";",
        b'"',
        b" ",
        b"/",
        b"..",
        b"<",
        b"&",
        b":",
        b"#",
    ),
    *(b"[", b"{", b"[]", b"{}", b'""', b"null", b"true", b"NaN", b"-1", b"1e999", b"9" * 5000),
    *("²".encode(), "٣".encode(), b'"\\ud800"', b"[" * 2000, b"*a", b"0.5"),
]


def damaged(content, rng):
    words = [match.span() for match in re.finditer(rb'"[^"]*"|[\w.]+', content)] or [(0, 0)]
    at = rng.randrange(len(content) + 1)
    start, end = rng.choice([rng.choice(words), rng.choice(words), (at, at + rng.randrange(4))])
    piece = rng.choice([*PIECES, rng.randbytes(end - start), content[slice(*rng.choice(words))]])
    return content[:at] if rng.random() < 0.05 else content[:start] + piece + content[end:]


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
    pattern, rng = make(kind, folder := tmp_path / "data"), random.Random(kind)
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and re.search(pattern, p.name))
    by_suffix = [[p for p in paths if p.suffix == s] for s in sorted({p.suffix for p in paths})]
    whole, outcomes = read(folder), set()
    for _ in range(ROUNDS):
        path = rng.choice(rng.choice(by_suffix))
        content = changed = path.read_bytes()
        for _ in range(rng.randint(1, 3)):
            changed = damaged(changed, rng)
        path.write_bytes(changed)
        try:
            manifest = read(folder, tmp_path / "cache")
            said = [manifest.classes, [finding.model_dump_json() for finding in manifest.findings]]
            outcomes.add(manifest.findings == whole.findings)
        except TercelError as error:
            said = error.detail
            outcomes.add(error.code)
        json.dumps(said, ensure_ascii=False).encode()  # It must be fit to store.
        path.write_bytes(content)
    assert outcomes - {True}, "no damage was even noticed"

import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from tests.support.data import noisy
from tests.support.reading import essence, found, read, refusal

ROWS = [(f"{n}.png", ("rosé", "blue, dark")[n % 2]) for n in range(24)]
CLEAN = "filename,label\n" + "".join(f'{name},"{label}"\n' for name, label in ROWS)


def lines(pattern, header):
    rows = (pattern.format(name=n, stem=n[:-4], label=c, odd=int(n[:-4]) % 2) for n, c in ROWS)
    return "\n".join([*header, *rows, ""])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    rng = np.random.default_rng(0)
    for name, _ in ROWS:
        noisy("red", rng, (8, 8)).save(tmp_path / "images" / name)
    return tmp_path


def with_table(folder, text, name="labels.csv", encoding="utf-8", **dataset):
    (folder / name).write_bytes(text.encode(encoding))
    try:
        return read(folder, **dataset)
    finally:
        (folder / name).unlink()


def test_a_clean_table_labels_each_image(folder):
    manifest = with_table(folder, CLEAN)
    assert (manifest.format, manifest.classes) == ("label_table", ["blue, dark", "rosé"])
    assert {s.path.name: s.target for s in manifest.samples} == dict(ROWS)
    assert found(manifest).keys() == {"rare_classes"}


VARIANTS = {
    "semicolons": (lines("{name};{label}", ["filename;label"]),),
    "tabs": (lines("{name}\t{label}", ["filename\tlabel"]), "labels.tsv"),
    "bars and padding": (lines(" {name} | {label} ", [" file | class "]),),
    "BOM and CRLF": (CLEAN.replace("\n", "\r\n"), "labels.CSV", "utf-8-sig"),
    "CR": (CLEAN.replace("\n", "\r"),),
    "UTF-16": (CLEAN, "labels.csv", "utf-16"),
    "Windows-1252": (CLEAN, "labels.csv", "cp1252"),
    "titles": ("sep=,\nLeaves, spring 2024\n,\n" + CLEAN,),
    "empty rows": (CLEAN.replace("\n", "\n,\n\n"),),
    "header case": (CLEAN.replace("filename,label", "File Name,LABEL"),),
    "file case": (CLEAN.replace(".png", ".PNG"),),
    "no extensions": (lines("{stem};{label}", ["id;label"]),),
    "no header": (lines("{name};{label}", []),),
    "other words": (lines("{label};{name}", ["Klasse;Bild"]),),
    "another machine": (lines("C:\\work\\images\\{name};{label}", ["path;label"]),),
    "an index": (lines("{stem};{name};{label};", [";filename;label;"]),),
    "number and name": (lines("{stem};{odd};{label}", ["id;class_id;class_name"]),),
    "JSON Lines": (
        "\n".join(json.dumps({"file_name": f"images/{n}", "label": c}) for n, c in ROWS),
        "metadata.jsonl",
    ),
    "flags": (
        'filename, rosé,"blue, dark"\n'
        + "".join(f"{n}, {int(c == 'rosé')}, {int(c != 'rosé')}\n" for n, c in ROWS),
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_other_spellings_give_the_same_manifest(folder, variant):
    clean, other = with_table(folder, CLEAN), with_table(folder, *VARIANTS[variant])
    assert (essence(other), other.findings) == (essence(clean), clean.findings)


def test_a_parquet_table_beside_images_is_a_table(folder):
    clean, (names, labels) = with_table(folder, CLEAN), zip(*ROWS, strict=True)
    table = pyarrow.table({"file_name": names, "label": labels})
    pyarrow.parquet.write_table(table, folder / "metadata.parquet")
    assert essence(read(folder)) == essence(clean)


def test_numbered_classes_lose_their_decimals_and_take_listed_names(folder):
    text = lines("{stem},{odd}.0", ["id,target"])
    assert with_table(folder, text).classes == ["0", "1"]
    (folder / "classes.txt").write_text("rosé\nblue, dark\n")
    assert {s.path.name: s.target for s in with_table(folder, text).samples} == dict(ROWS)


def test_wrong_rows_are_left_out_and_named(folder):
    text = CLEAN.replace('0.png,"rosé"', "0.png,", 1).replace('1.png,"blue, dark"', "1.png,a,b", 1)
    manifest = with_table(folder, text + 'gone.png,rosé\n2.png,"blue, dark"\n4.png,rosé\n')
    findings = found(manifest)
    assert len(manifest.samples) == len(ROWS) - 3
    assert findings["unreadable_annotations"] == ["labels.csv:3"]
    assert findings["missing_images"] == ["gone.png"]
    assert findings["conflicting_labels"] == ["images/2.png"]
    assert findings["unlabelled_files"] == ["images/0.png", "images/1.png"]


def test_splits_come_from_a_column_or_from_the_tables_names(folder):
    sides = ["Training"] * 16 + ["valid"] * 4 + ["TEST"] * 4
    rows = [f"{n};{c};{side}" for (n, c), side in zip(ROWS, sides, strict=True)]
    by_column = with_table(folder, "\n".join(["file;class;split", *rows]))
    assert by_column.counts() == {"train": 16, "val": 4, "test": 4}
    for side in set(sides):
        own = [row.rpartition(";")[0] for row in rows if row.endswith(side)]
        (folder / f"{side}.csv").write_text("\n".join(["file;class", *own]))
    assert essence(read(folder)) == essence(by_column)


def test_an_ambiguous_table_names_the_field_that_settles_it(folder):
    (folder / "a.csv").write_text(lines("{name};{label};{odd}", ["file;colour;site"]))
    assert "has colour, site. Name it in dataset.label_column" in refusal(folder).detail
    assert read(folder, label_column="Site").classes == ["0", "1"]
    assert "Did you mean 'colour'" in refusal(folder, label_column="color").detail
    assert "Found: a.csv" in refusal(folder, table="b.csv").detail
    (folder / "a.csv").write_text(
        lines("{name};{label};1;1;2;2", ["file;class;xmin;ymin;xmax;ymax"])
    )
    assert refusal(folder).code == "unsupported_layout"


def test_beside_class_folders_a_table_counts_only_if_it_gives_classes(folder):
    for name, label in ROWS:
        (folder / label).mkdir(exist_ok=True)
        (folder / "images" / name).rename(folder / label / name)
    assert with_table(folder, lines("{name};{stem}", ["file;caption"])).format == "class_folders"
    assert "table_not_used" in found(with_table(folder, "file,label\n0.png,a\n1.png,b"))
    corrected = with_table(folder, CLEAN.replace('0.png,"rosé"', '0.png,"blue, dark"', 1))
    assert found(corrected)["labels_differ_from_folders"] == ["rosé/0.png"]


@pytest.mark.parametrize("grouping", [{"group_pattern": r"(\d)\.png"}, {"group_column": "Plant"}])
def test_named_groups_stay_on_one_side(folder, grouping):
    rows = [f"{name};{label};{name[-5]}" for name, label in ROWS]
    manifest = with_table(folder, "\n".join(["file;label;plant", *rows]), split=grouping)
    assert len({(sample.name[-5], sample.split) for sample in manifest.samples}) == 10
    assert all(manifest.counts().values())


def test_a_grouping_that_finds_nothing_or_never_ends_is_refused(folder):
    (folder / "images/0.png").rename(folder / f"images/{'1' * 60}.png")
    (folder / "a.csv").write_text(CLEAN + f"{'1' * 60},rosé")
    assert refusal(folder, split={"group_pattern": "patient"}).code == "no_groups"
    assert "filename, label" in refusal(folder, split={"group_column": "patient"}).detail
    assert "too long" in refusal(folder, split={"group_pattern": r"^(\d|\d\d)+\d$"}).detail

import json

import pytest

from tercel_core.data.readers.choice import read_as
from tercel_core.data.readers.dataset_json import read_legend
from tercel_core.data.walk import list_files
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import DatasetSpec
from tests.support.layouts import SCENES, each, labelme, table, write
from tests.support.masks import targets
from tests.support.reading import found, read

COMPOSED, DECOMPOSED = "\u00e9crou", "e\u0301crou"


def read_as_a_name(folder, given):
    (folder / "dataset.json").write_text(json.dumps({"labels": {"1": given}}))
    return read_legend(list_files(folder, None)).names[1]


@pytest.mark.parametrize(
    ("given", "name"),
    [(" left\u00a0lung\n", "left lung"), ("肝臓", "肝臓"), ("👨\u200d🔧", "👨\u200d🔧"), (7, "7")],
)
def test_a_name_keeps_its_letters_and_loses_odd_spacing(tmp_path, given, name):
    assert read_as_a_name(tmp_path, given) == name


@pytest.mark.parametrize("given", [None, " ", "a\0b", "\x1b[32mliver", "\ud800"])
def test_what_is_no_name_is_refused(tmp_path, given):
    with pytest.raises(InvalidInput, match="no printable name"):
        read_as_a_name(tmp_path, given)


def spelled(scene):
    """Half of the nuts in each spelling."""
    return scene._replace(label=("bolt", COMPOSED, "bolt", DECOMPOSED)[SCENES.index(scene) % 4])


def tabled(folder, scenes):
    labels = table("file,label", [(scene.name, scene.label) for scene in scenes])
    return write(folder, each("{stem}.jpg") | {"labels.csv": labels})


def test_names_that_differ_only_in_composition_are_one_class(tmp_path):
    manifest = read(tabled(tmp_path / "table", map(spelled, SCENES)))
    assert manifest.classes == sorted({s.target for s in manifest.samples}) == ["bolt", COMPOSED]

    outlines = each("{stem}.json", lambda scene: labelme(spelled(scene), "polygon"))
    masks = read(write(tmp_path / "outlines", each("{stem}.jpg") | outlines))
    assert masks.classes == ["background", "bolt", COMPOSED]
    assert sorted(mask.max() for mask in targets(masks)) == [1] * 6 + [2] * 6


@pytest.mark.parametrize(("known", "name"), [(None, DECOMPOSED), (["bolt", COMPOSED], COMPOSED)])
def test_a_sole_spelling_stays_unless_the_model_has_the_other(tmp_path, known, name):
    scenes = [s._replace(label=s.label.replace("nut", DECOMPOSED)) for s in SCENES]
    files = list_files(tabled(tmp_path, scenes), None)
    manifest = read_as("classification", files, DatasetSpec(path="."), known)
    assert set(manifest.classes) == {s.target for s in manifest.samples} == {"bolt", name}


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("nc: 2\rnames:\r  - bolt\r  - nut\r", ["bolt", "nut"]),
        ("nc: 2\r\nnames: [bolt, nut]", ["bolt", "nut"]),
        ("", ["0", "1"]),
        ("nc: 2", ["0", "1"]),
    ],
)
def test_a_data_yaml_gives_its_names_or_is_reported(tmp_path, text, classes):
    lines = each("labels/{stem}.txt", lambda s: f"{SCENES.index(s) % 2} 0.5 0.5 0.3 0.3")
    files = each("images/{stem}.jpg") | lines | {"data.yaml": text.encode()}
    manifest = read(write(tmp_path, files))
    assert manifest.classes == classes
    assert found(manifest).get("unnamed_classes") == (None if "bolt" in text else ["data.yaml"])

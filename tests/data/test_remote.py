"""The real clients, against stand-ins on loopback."""

import shutil

import pytest

from tercel_core.context import RunContext
from tercel_core.data.sources.clearml import download
from tercel_core.errors import TooLarge
from tercel_core.spec.dataset import ClearMLSource
from testkit.packing import as_shards
from tests.support.data import paint_classes
from tests.support.reading import essence, found, read, refusal
from tests.support.stand_ins import ClearML, Hub

ON_HUB = {"hub": "lab/leaves"}
ON_CLEARML = {"clearml": {"project": "lab", "name": "leaves"}}

pytestmark = pytest.mark.slow  # The real clients wait between their retries.


def served(stand_in, monkeypatch):
    with stand_in.serving():
        for name, value in stand_in.environment().items():
            monkeypatch.setenv(name, value)
        yield stand_in
    assert stand_in.proxied == []


@pytest.fixture
def hub(monkeypatch, colours, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    for split in ("train", "val", "test"):
        images = sorted((colours / split).rglob("*.png"))
        as_shards(images, ["blue", "green", "red"], tmp_path / "repository/data" / split, 1)
    (stand_in := Hub()).publish(tmp_path / "repository")
    yield from served(stand_in, monkeypatch)


@pytest.fixture
def clearml(monkeypatch, colours, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for stand_in in served(ClearML(), monkeypatch):
        stand_in.dataset_id = stand_in.publish(colours)
        yield stand_in


def test_a_hub_revision_is_downloaded_once_and_stays_what_it_was(hub, colours, tmp_path):
    first, cache = hub.main, tmp_path / "cache"
    assert essence(read(ON_HUB, cache)) == essence(read(ON_HUB, cache)) == essence(read(colours))
    assert list(hub.downloads.values()) == [1, 1, 1]
    next((tmp_path / "repository").rglob("test-*")).unlink()
    hub.publish(tmp_path / "repository")
    assert read(ON_HUB, cache).counts()["test"] == 0
    hub.fault = "rate limit"
    assert read({"hub": {"name": "lab/leaves", "revision": first}}, cache).counts()["test"] == 15


def test_a_config_chooses_files_and_their_splits(hub, colours, tmp_path):
    shutil.copytree(colours, tmp_path / "repository/photos")
    hub.publish(tmp_path / "repository")
    files = [{"split": "train", "path": "data/train-*"}, {"split": "test", "path": ["data/val-*"]}]
    configs = {"packed": {"data_files": files}, "loose": {"data_dir": "photos"}}
    hub.card = {"configs": [{"config_name": name, **rest} for name, rest in configs.items()]}
    assert "packed, loose. Name one of them in dataset.hub.config" in refusal(ON_HUB).detail
    assert read({"hub": {"name": "lab/leaves", "config": "packed"}}).counts()["test"] == 18
    assert len(hub.downloads) == 2
    loose = read({"hub": {"name": "lab/leaves", "config": "loose"}})
    assert essence(loose) == essence(read(colours))


@pytest.mark.parametrize("has_card", [True, False])
@pytest.mark.parametrize("is_packed", [True, False])
def test_a_split_of_another_name_is_not_trained_on(hub, tmp_path, is_packed, has_card):
    counts = {"train": 3, "eval": 2, "test": 1, "test_corrupted": 1, "unlabeled": 1}
    for split, count in counts.items():
        folder = paint_classes(tmp_path / "loose/data" / split, count, ["red", "green"])
        as_shards(
            sorted(folder.rglob("*.png")), ["green", "red"], tmp_path / "packed/data" / split, 1
        )
    hub.publish(tmp_path / ("packed" if is_packed else "loose"))
    files = [{"split": s, "path": f"data/{s}{'-*' if is_packed else '/**'}"} for s in counts]
    hub.card = {"configs": [{"config_name": "default", "data_files": files}]} if has_card else {}
    for manifest in (read(ON_HUB, tmp_path / "cache") for _ in range(2)):
        assert manifest.counts() == {"train": 6, "val": 4, "test": 2}
        assert manifest.classes == ["green", "red"]
        assert len(found(manifest)["splits_left_out"]) == (2 if is_packed else 4)
    assert not [name for name in hub.downloads if "unlabeled" in name or "corrupted" in name]

    splits = {"train": "eval", "val": "test_corrupted", "test": "train"}
    chosen = read({"hub": {"name": "lab/leaves", "splits": splits}})
    assert (chosen.classes, chosen.counts()) == (
        ["green", "red"],
        {"train": 4, "val": 2, "test": 6},
    )
    absent = refusal({"hub": {"name": "lab/leaves", "splits": {"train": "full"}}})
    assert "test_corrupted" in absent.detail


def test_splits_of_unknown_names_need_a_choice_unless_there_is_one(hub):
    files = [
        {"split": "indoor", "path": "data/train-*"},
        {"split": "outdoor", "path": "data/val-*"},
    ]
    hub.card = {"configs": [{"data_files": files}]}
    assert "indoor, outdoor" in refusal(ON_HUB).detail
    del files[1]
    assert len(read(ON_HUB).samples) == 48


def test_a_missing_set_or_revision_and_a_refused_token_are_told_apart(hub, monkeypatch):
    assert "not on the hub" in refusal({"hub": "lab/other"}).detail
    assert "no revision" in refusal({"hub": {"name": "lab/leaves", "revision": "v9"}}).detail
    monkeypatch.setenv("HF_TOKEN", "a-wrong-token")
    assert refusal(ON_HUB).code == "source_refused"


@pytest.mark.parametrize(
    ("fault", "code"),
    [("rate limit", "source_rate_limited"), ("broken download", "download_failed")],
)
def test_a_lasting_hub_fault_is_named_and_a_passing_one_is_outlived(hub, tmp_path, fault, code):
    hub.fault = fault
    assert refusal(ON_HUB, tmp_path / "cache").code == code
    hub.faults_left = 1
    assert read(ON_HUB, tmp_path / "cache").counts()["train"] == 48


def test_a_hub_download_that_breaks_off_goes_on(hub):
    hub.fault, hub.faults_left = "cut download", 1
    assert read(ON_HUB).counts()["train"] == 48


def test_a_clearml_set_is_found_by_name_and_downloaded_once(clearml, colours, tmp_path):
    assert essence(read(ON_CLEARML, tmp_path / "cache")) == essence(read(colours))
    clearml.fault, downloads = "rate limit", clearml.downloads.copy()
    assert essence(read({"clearml": clearml.dataset_id}, tmp_path / "cache")) == essence(
        read(colours)
    )
    assert clearml.downloads == downloads


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_clearml_sets_links_count_towards_the_size_limit(clearml, colours, tmp_path, is_stated):
    link = "train/red/large.png", bytes(2**21), 2**21 if is_stated else None
    source = ClearMLSource(id=clearml.publish(colours, [link]))
    with pytest.raises(TooLarge, match="TERCEL_MAX_DATASET_GB"):
        download(source, RunContext(tmp_path / "run", largest_dataset_bytes=2**20))
    assert bool(clearml.downloads["large.png"]) != is_stated


def test_a_missing_clearml_set_and_refused_keys_are_told_apart(clearml, monkeypatch):
    assert refusal({"clearml": {"project": "lab", "name": "other"}}).code == "source_not_found"
    assert refusal({"clearml": "0" * 32}).code == "source_not_found"
    monkeypatch.setenv("CLEARML_API_SECRET_KEY", "a-wrong-token")
    assert refusal(ON_CLEARML).code == "source_refused"


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "code"),
    [("rate limit", "source_rate_limited"), ("broken download", "download_failed")],
)
def test_a_clearml_fault_is_named_and_leaves_nothing_half_done(clearml, tmp_path, fault, code):
    clearml.fault, source = fault, {"clearml": clearml.dataset_id}
    assert refusal(source, tmp_path / "cache").code == code
    clearml.fault = None
    assert read(source, tmp_path / "cache").counts()["train"] == 48

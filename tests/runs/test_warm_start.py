import shutil
from collections import Counter
from pathlib import Path

import pytest
from safetensors.torch import load_file

from tercel_core.context import RunContext
from tercel_core.errors import InvalidInput
from tercel_core.runs.train import train
from testkit.tiny_jobs import tiny_specs
from tests.support.data import paint_classes, quick_spec

BARELY = {"epochs": 1, "lr": 1e-4, "optimizer": "adamw", "ema_decay": 0}


def fit(spec, output, earlier=None):
    return train(
        spec,
        RunContext(output, device="cpu", exports=False),
        earlier_model=earlier and earlier.bundle,
    )


@pytest.fixture(scope="module")
def earlier(colours, tmp_path_factory):
    return fit(quick_spec(colours, train={"epochs": 10}), tmp_path_factory.mktemp("earlier"))


def test_classes_keep_their_weights_by_name(earlier, tmp_path):
    folder = paint_classes(tmp_path / "data", 8, classes=["red", "grey", "blue"])
    spec = {"dataset": {"path": str(folder)}, "classes": ["red", "grey", "blue"], "train": BARELY}
    later = fit(spec, tmp_path / "out", earlier)
    assert (later.spec.network, later.spec.train.image_size) == (earlier.spec.network, 32)
    was, now = (load_file(run.bundle)["linear.weight"] for run in (earlier, later))
    assert earlier.spec.classes == ["blue", "green", "red"]
    assert (now[[0, 2]] - was[[2, 0]]).abs().max() < 1e-3 < (now[1] - was[1]).abs().max()


@pytest.mark.parametrize("task", ["segmentation", "detection"])
def test_the_other_tasks_start_where_their_model_ended(tmp_path, task):
    spec = tiny_specs(tmp_path, 20, seed=1)[task]
    first = fit(spec, tmp_path / "a")
    second = fit({"dataset": spec["dataset"], "train": BARELY}, tmp_path / "b", first)
    was, now = load_file(first.bundle), load_file(second.bundle)
    assert max((now[n] - was[n]).abs().max() for n in was if n.endswith(("weight", "bias"))) < 2e-3


def test_what_the_earlier_model_learnt_from_is_counted_in_the_scores(earlier, colours, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(
            colours / split, tmp_path / "data", dirs_exist_ok=True, copy_function=_apart
        )
    later = fit(
        {"dataset": {"path": str(tmp_path / "data")}, "train": BARELY}, tmp_path / "out", earlier
    )
    for split, scores in {"val": later.val, "test": later.test}.items():
        origins = Counter(sample.path.name.split("-")[0] for sample in later.manifest.of(split))
        assert scores["seen_samples"] == origins["train"]
        assert (scores["unseen"] or {"samples": 0})["samples"] == origins["val"]


def _apart(source, target):
    shutil.copy(source, Path(target).with_stem(f"{Path(source).parts[-3]}-{Path(source).stem}"))


def test_another_task_or_backbone_is_refused(earlier, colours, tmp_path):
    with pytest.raises(InvalidInput, match="init_from has 'test_resnet'"):
        fit(quick_spec(colours, {"backbone": "resnet18"}), tmp_path, earlier)
    with pytest.raises(InvalidInput, match="the data for detection"):
        fit(tiny_specs(tmp_path, 10)["detection"], tmp_path, earlier)

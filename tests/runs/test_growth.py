"""What every task makes of first labels and of additions, without the service."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tercel_core.analysis.corrected_samples import corrected_samples
from tercel_core.analysis.corrections import SampleIndex, fold
from tercel_core.analysis.sample_file import SampleFile, SampleFilter
from tercel_core.context import RunContext
from tercel_core.data.instances import instance_of
from tercel_core.pipeline.resolve import resolve
from tercel_core.pipeline.resume import data_revision
from tercel_core.runs.check import check
from tercel_core.runs.evaluate import evaluate
from tercel_core.runs.train import read_for_training, train
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.growth import Addition, Growth
from tercel_core.spec.job import parse_spec
from tercel_core.spec.review import Correction
from tercel_core.spec.tasks import schema_of, task_packages
from testkit.tiny_jobs import tiny_spec
from tests.support.data import paint_classes
from tests.support.labelling import paint_unlabelled

ID = "0" * 32
SHAPE = (32, 40)


@dataclass
class Library:
    folder: Path
    log: list = field(default_factory=list)
    additions: list = field(default_factory=list)

    def source_of(self, dataset_id):
        return DatasetSpec(path=str(self.folder))

    def corrections(self, dataset_id, revision):
        return self.log

    def context(self, output):
        growth = Growth(self.additions, splits={c.digest: c.split for c in self.log if c.split})
        return RunContext(output, library=self, growth=lambda *_: growth, exports=False)


def decision_for(target, number, classes):
    if target == "heat_maps":
        return {"action": "relabel", "label": classes[number % 6 == 0]}
    name, (top, left) = classes[-1 - number % 2 * bool(classes[1:])], (2 + number % 5, 3)
    inside = instance_of(name, np.ones((14, 20), bool), (top, left), SHAPE)
    box = {"label": name, "xmin": left, "ymin": top, "xmax": left + 20, "ymax": top + 14}
    regions = {"regions": [{"label": name, "rle": inside.rle(SHAPE)}]}
    whole = {
        "tag_sets": {"labels": [name]},
        "boxes": {"boxes": [box]},
        "instances": regions,
        "masks": regions,
    }
    if target in whole:
        return {"action": "annotate", "annotation": whole[target]}
    if target == "numbers":
        return {"action": "set_value", "value": number / 2}
    return {"action": "relabel", "label": name}


def first_labels(task, tmp_path):
    """A spec, its context, and what the API would list."""
    target, library = (
        schema_of(task).target,
        Library(paint_unlabelled(tmp_path / "pool", {"red": 20})),
    )
    classes = {"numbers": ["size"], "masks": ["background", "a", "b"]}.get(target, ["a", "b"])
    spec = {"task": task, "classes": classes, "dataset": {"id": ID, "labelled": False}}
    report = check(spec, library.context(tmp_path / "check"))
    with SampleFile.open(tmp_path / "check/samples.sqlite") as index:
        entries, rows = list(index.entries()), {row.digest: row for row in index.unlabelled()}
        for number, entry in enumerate(entries[:18]):
            decision, split = decision_for(target, number, classes), rows[entry.digest].reserved_for
            library.log.append(
                Correction(**decision, sample=entry.name, digest=entry.digest, split=split)
            )
        folded = fold(library.log, SampleIndex({e.name: e.digest for e in entries}, report.classes))
        states = {e.number: folded.states[e.name] for e in entries[:18]}
        listed = {s.sample: s for s in corrected_samples(index, states, SampleFilter())}
    spec["dataset"]["revision"] = 1
    return spec, library.context(tmp_path / "run"), listed


@pytest.mark.parametrize("task", task_packages())
def test_training_reads_first_labels_as_the_api_lists_them(task, tmp_path):
    spec, context, listed = first_labels(task, tmp_path)
    _, its_task, manifest = read_for_training(parse_spec(spec), context)
    assert (len(manifest.samples), len(manifest.unlabelled)) == (18, 2)
    assert [listed[sample.name].split for sample in manifest.unlabelled] == ["unlabelled"] * 2
    for sample in manifest.samples:
        read = its_task.describe(sample, manifest) | {"split": sample.split}
        shown = listed[sample.name].model_dump(include=read.keys())
        assert shown == read


@pytest.mark.long
@pytest.mark.parametrize("task", task_packages())
def test_first_labels_train_a_model_that_can_be_evaluated_on_them(task, tmp_path):
    spec, context, _ = first_labels(task, tmp_path)
    trained = train(tiny_spec(task, tmp_path / "unused", 10) | spec, context)
    again = replace(context, output=tmp_path / "evaluation")
    evaluated = evaluate({"dataset": spec["dataset"], "task": task}, trained.bundle, again)
    assert (evaluated.split, evaluated.scores["samples"]) == ("test", trained.test["samples"])


@pytest.mark.parametrize("task", task_packages())
def test_an_addition_moves_no_sample_and_a_resume_reads_it_alike(task, tmp_path):
    spec = tiny_spec(task, tmp_path / "whole", 10) | {"task": task}
    whole, library = Path(spec["dataset"]["path"]), Library(Path(spec["dataset"]["path"]))
    spec = parse_spec(spec | {"dataset": {"id": ID, "revision": 2}})
    before = read_for_training(spec, library.context(tmp_path / "before"))[2]
    # The same files, with other bytes in all images but one.
    (more := tmp_path / "more").mkdir()
    changed = {sample.path for sample in before.samples[1:]}
    for path in (path for path in whole.rglob("*") if path.is_file()):
        (target := more / path.relative_to(whole)).parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(path.read_bytes() + b"\0" * (path in changed))
    classes = [] if schema_of(task).target == "numbers" else ["new"]
    library.additions = [Addition(1, classes), Addition(2, source=DatasetSpec(path=str(more)))]

    context = library.context(tmp_path / "after")
    read, its_task, after = read_for_training(spec, context)
    assert after.classes == before.classes + classes
    old, new = after.samples[: len(before.samples)], after.samples[len(before.samples) :]
    assert [(s.name, s.split) for s in old] == [(s.name, s.split) for s in before.samples]
    assert [s.name for s in new] == [f"revision-2/{s.name}" for s in old[1:]]
    described = [[its_task.describe(s, after) for s in part] for part in (new, old[1:])]
    assert described[0] == described[1]
    resolved = resolve(read, its_task, after, torch.device("cpu"), context)
    assert data_revision(read_for_training(resolved, context)[2]) == data_revision(after)


def test_a_labelled_copy_of_an_unlabelled_image_gives_it_its_label(tmp_path):
    sorted_folder, pool = paint_classes(tmp_path / "sorted", 8), tmp_path / "pool"
    pool.mkdir()
    (pool / "photo.png").write_bytes((sorted_folder / "red/0.png").read_bytes())
    library = Library(pool, additions=[Addition(1, source=DatasetSpec(path=str(sorted_folder)))])
    spec = {"task": "classification", "classes": ["red"], "dataset": {"id": ID, "labelled": False}}
    manifest = read_for_training(parse_spec(spec), library.context(tmp_path / "run"))[2]
    assert (len(manifest.samples), manifest.unlabelled) == (24, ())
    assert {s.name: s.target for s in manifest.samples}["photo.png"] == "red"


def test_labels_that_miss_the_random_stream_still_train_with_a_warning(tmp_path):
    spec, context, _ = first_labels("classification", tmp_path)
    context.library.log[:] = [c for c in context.library.log if c.split == "train"]
    manifest = read_for_training(parse_spec(spec), context)[2]
    (finding,) = (f for f in manifest.findings if f.code == "validation_not_random")
    assert finding.samples == [sample.name for sample in manifest.of("val")]

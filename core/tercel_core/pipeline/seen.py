"""Tells the samples that a model has learnt from apart from the others, and scores those alone."""

import json
from collections.abc import Set
from pathlib import Path
from typing import Any

from tercel_core.context import Reporter
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.inference.bundle_file import Arrays, BundleFile, packed_digests
from tercel_core.pipeline.records import Plan
from tercel_core.spec.dataset import SPLITS, Split
from tercel_core.spec.events import Warned
from tercel_core.spec.results import SAMPLES_FILE, Finding, Scores
from tercel_core.spec.tasks import schema_of
from tercel_core.tasks.model import AnyModel


class UnseenScorer:
    """Is given every scored sample with its output, and scores those that are new to the model."""

    def __init__(
        self, model: AnyModel, manifest: Manifest[Any], split: str, trained_on: Set[str]
    ) -> None:
        self._split, self._trained_on = split, trained_on
        self._metric, self._scorer = schema_of(model.task).main_metric, model.scorer(manifest)
        samples = manifest.of(split)
        self._seen = [sample.name for sample in samples if sample.digest in trained_on]
        self._unseen = len(samples) - len(self._seen)

    def add(self, sample: Sample[Any], given: Any, output: Any) -> None:
        if self._seen and sample.digest not in self._trained_on:
            self._scorer.add(sample, given, output)

    def beside(self, scores: Scores, context: Reporter) -> Scores:
        """If any sample was seen: a warning, and the scores with `seen_samples` and `unseen`."""
        if not self._seen:
            return scores
        unseen = self._scorer.scores() if self._unseen else None
        what = (
            f"The score on '{self._split}' is flattered by samples that the model, or one that it "
            "started from or was taught by, was trained on"
        )
        remedy = "No other sample is left. Score it on new images."
        if unseen:
            on_all, on_new = (_shown(found[self._metric]) for found in (scores, unseen))
            remedy = f"Its {self._metric} is {on_all} on all, and {on_new} on the {self._unseen} "
            remedy += "others. Go by those scores, which are under `unseen`."
        context.emit(Warned(warning=Finding.about("seen_in_training", what, self._seen, remedy)))
        return scores | {"seen_samples": len(self._seen), "unseen": unseen}


def used_for(split: str, plan: Plan) -> set[str]:
    """This split's digests, in the run and in the models that it started or learnt from."""
    models = [plan.earlier_model, plan.teacher if split == "train" else None]
    own = {sample.digest for sample in plan.manifest.of(split)}
    return own.union(*(BundleFile(model).digests(split) for model in models if model))


def seen_digests(plan: Plan) -> Arrays:
    """For a bundle to carry."""
    return {f"digests/{s}": packed_digests(used_for(s, plan)) for s in ("train", "test")}


def sides_in(bundle: Path) -> dict[str, Split]:
    """By digest. A bundle does not list its validation samples."""
    file = BundleFile(bundle)
    return {digest: side for side in SPLITS[::-1] for digest in file.digests(side)}


def sides_so_far(output: Path) -> dict[str, Split]:
    """By digest, in the run that this folder holds a checkpoint of."""
    if not (Checkpoints(output).folder.exists() and (output / SAMPLES_FILE).exists()):
        return {}
    rows = map(json.loads, (output / SAMPLES_FILE).read_bytes().splitlines())
    return {row["digest"]: row["split"] for row in rows}


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"

"""Tells listeners what a run is about to work on, and records it."""

import json
from typing import Any

from tercel_core.context import Reporter
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.files import write_atomically
from tercel_core.pipeline.indexing import write_index
from tercel_core.spec.dataset import UNLABELLED
from tercel_core.spec.events import Resolved, Warned
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import SAMPLES_FILE
from tercel_core.spec.samples import INDEX_FILE
from tercel_core.tasks.registry import task_named
from tercel_core.tasks.scorer import AnyScorer


def announce_findings(manifest: Manifest[Any], context: Reporter) -> None:
    for finding in manifest.findings:
        context.emit(Warned(warning=finding))


def announce_warnings(scorer: AnyScorer, context: Reporter, is_validation: bool = False) -> None:
    for warning in scorer.warnings(is_validation):
        context.emit(Warned(warning=warning))


def sample_lines(manifest: Manifest[Any], with_unlabelled: bool = False) -> bytes:
    def line(sample: Sample[Any], is_labelled: bool = True) -> str:
        row = {"sample": sample.name, "split": sample.split, "digest": sample.digest}
        waiting = {} if is_labelled else {"split": UNLABELLED, "reserved_for": sample.split}
        return json.dumps(row | waiting | {"shape": sample.shape}) + "\n"

    pool = manifest.unlabelled if with_unlabelled else ()
    return "".join([*map(line, manifest.samples), *(line(s, False) for s in pool)]).encode()


def announce_plan(spec: JobSpec, manifest: Manifest[Any], context: Reporter) -> None:
    write_atomically(context.output / SAMPLES_FILE, sample_lines(manifest))
    task = task_named(str(spec.task))
    write_index(context.output / INDEX_FILE, manifest, task, with_samples=False)
    context.emit(Resolved(spec=spec.as_json(), classes=manifest.classes, splits=manifest.counts()))

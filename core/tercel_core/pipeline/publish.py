"""Makes a run's best checkpoint the model that is served, exported and compared."""

from pathlib import Path
from typing import Any

import numpy as np

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.inference.bundle import Bundle, load_bundle, save_bundle
from tercel_core.inference.bundle_file import Arrays, BundleFile, packed_digests
from tercel_core.pipeline.export import Exporter
from tercel_core.pipeline.resume import data_revision
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import MODEL_FILE, Scores
from tercel_core.spec.serving import Release
from tercel_core.tasks.base import AnyModel
from tercel_core.tasks.registry import task_named


def release(
    model: AnyModel,
    best: Path,
    spec: JobSpec,
    manifest: Manifest[Any],
    scores: tuple[Scores, Scores | None],
    earlier_model: Path | None,
    context: RunContext,
) -> tuple[Path, Release]:
    """`model` is what `best` holds, and `scores` are its validation's and its test's."""
    record = Release(
        data_revision=data_revision(manifest), metrics={"val": scores[0], "test": scores[1]}
    )
    attached: Arrays = {}
    for split in ("train", "test"):
        inherited = BundleFile(earlier_model).digests(split) if earlier_model else set()
        digests = inherited | {sample.digest for sample in manifest.of(split)}
        attached[f"digests/{split}"] = packed_digests(digests)
    if context.exports:
        metric = task_named(model.task).metrics[0]
        exporter = Exporter(
            model if model.device.type == "cpu" else load_bundle(best).model, manifest, context
        )
        exporter.check_exact()
        exporter.check_fast(model, metric, scores[0][metric])
        record.runtimes, record.example_shape = exporter.checks, exporter.example_shape
        graphs = exporter.passed_graphs().items()
        attached |= {f"onnx/{kind}": np.frombuffer(graph, np.uint8) for kind, graph in graphs}
    save_bundle(Bundle(model, spec.as_json(), record), context.output / MODEL_FILE, attached)
    return context.output / MODEL_FILE, record

"""Says what a data set holds and what a job would do with it, and changes nothing."""

import math
from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.data.sources.opening import open_source
from tercel_core.data.split import ReadOnly, SplitMemory
from tercel_core.data.stamps import Memo
from tercel_core.files import write_atomically
from tercel_core.inference.bundle import load_bundle
from tercel_core.pipeline.announce import sample_lines
from tercel_core.pipeline.read import read_source
from tercel_core.runs.evaluate import plan_evaluation
from tercel_core.runs.train import plan_training
from tercel_core.spec.dataset import SPLITS
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.report import Report, Sizes
from tercel_core.spec.results import SAMPLES_FILE
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.registry import task_named


def check(
    spec: JobSpec | dict[str, Any], context: RunContext, memory: SplitMemory | None = None
) -> Report:
    """The report on the spec's data set. An unchanged one is not read again."""
    spec = parse_spec(spec)
    source = open_source(spec.dataset, context)
    context.report("checking")
    memo = Memo(["report", str(source.path), spec.replace(name=None).as_json()], context)
    state = (source.stamp, memory and memory.stamp())
    known, depends_on, report, lines = memo.read() or (None, 0, None, b"")
    if source.stamp and known and known[:depends_on] == state[:depends_on]:
        write_atomically(context.output / SAMPLES_FILE, lines)
        return Report.model_validate(report)
    remembered = ReadOnly(memory)
    _, task, manifest = read_source(spec, source, context, remembered)
    fresh, lines = report_on(manifest, task), sample_lines(manifest)
    write_atomically(context.output / SAMPLES_FILE, lines)
    # Splits that were given do not depend on what the service remembers.
    memo.write((state, 1 + remembered.was_asked, fresh.model_dump(), lines))
    return fresh


def dry_run(
    spec: JobSpec,
    device: torch.device,
    context: RunContext,
    memory: SplitMemory | None = None,
    model: Path | None = None,
) -> tuple[JobSpec, Report]:
    """`model` is the bundle that the spec evaluates or starts from. `device` is never used."""
    if spec.kind == "evaluate":
        assert model
        spec, manifest = plan_evaluation(spec, load_bundle(model), context, ReadOnly(memory))
    else:
        plan = plan_training(spec, device, context, ReadOnly(memory), model)
        spec, manifest = plan.spec, plan.manifest
    return spec, report_on(manifest, task_named(str(spec.task)))


def report_on(manifest: Manifest[Any], task: AnyTask) -> Report:
    # Stored as (slices,) rows, columns; an image's one slice says nothing.
    shapes = [sample.shape[sample.shape[:-2] == (1,) :][::-1] for sample in manifest.samples]
    shapes.sort(key=lambda shape: (math.prod(shape), shape))
    sizes = Sizes(
        smallest=list(shapes[0]),
        median=list(shapes[len(shapes) // 2]),
        largest=list(shapes[-1]),
        distinct=len(set(shapes)),
    )
    counts = {split: task.count_classes(manifest, manifest.of(split)) for split in SPLITS}
    return Report(
        task=task.name,
        format=manifest.format,
        classes=manifest.classes,
        class_values=task.class_values(manifest),
        splits=manifest.counts(),
        class_counts={s: {name: counts[s][name] for name in manifest.classes} for s in SPLITS},
        sizes=sizes,
        findings=manifest.findings,
    )

"""Says what a data set holds and what a job would do with it, and changes nothing."""

from pathlib import Path
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.sources.opening import open_source
from tercel_core.data.split import ReadOnly, SplitMemory
from tercel_core.data.stamps import Memo
from tercel_core.files import write_atomically
from tercel_core.inference.bundle import load_bundle
from tercel_core.pipeline.announce import sample_lines
from tercel_core.pipeline.growth import with_splits_reserved
from tercel_core.pipeline.indexing import report_on as report_on
from tercel_core.pipeline.indexing import write_index
from tercel_core.pipeline.read import read_source
from tercel_core.pipeline.seen import sides_in
from tercel_core.runs.evaluate import plan_evaluation
from tercel_core.runs.train import plan_training
from tercel_core.spec.dataset import SplitSpec
from tercel_core.spec.growth import Growth
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.report import Report
from tercel_core.spec.results import SAMPLES_FILE
from tercel_core.spec.samples import INDEX_FILE
from tercel_core.tasks.registry import task_named


def check(
    spec: JobSpec | dict[str, Any],
    context: RunContext,
    memory: SplitMemory | None = None,
    growth: Growth | None = None,
) -> Report:
    """The report on the spec's data set. An unchanged one is not read again."""
    spec = parse_spec(spec)
    source = open_source(spec.dataset, context)
    context.report("checking")
    memo = Memo(["check", str(source.path), spec.replace(name=None).as_json()], context)
    state = (source.stamp, memory and memory.stamp())
    known, depends_on, report, files = memo.read() or (None, 0, None, {})
    if source.stamp and not growth and known and known[:depends_on] == state[:depends_on]:
        for name, content in files.items():
            write_atomically(context.output / name, content)
        return Report.model_validate(report)
    remembered = ReadOnly(memory)
    spec, task, manifest = read_source(spec, source, context, remembered, growth=growth)
    settled = growth.splits if growth else {}
    manifest = with_splits_reserved(manifest, spec.dataset.split or SplitSpec(), settled)
    added = spec.dataset.added_classes
    fresh = write_index(context.output / INDEX_FILE, manifest, task, added_classes=added)
    write_atomically(context.output / SAMPLES_FILE, sample_lines(manifest, with_unlabelled=True))
    if growth:
        return fresh
    files = {name: (context.output / name).read_bytes() for name in (INDEX_FILE, SAMPLES_FILE)}
    # Splits that were given do not depend on what the service remembers.
    memo.write((state, 1 + remembered.was_asked, fresh.model_dump(), files))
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
        loaded, earlier = load_bundle(model), sides_in(model)
        spec, manifest = plan_evaluation(spec, loaded, context, ReadOnly(memory), earlier)
    else:
        plan = plan_training(spec, device, context, ReadOnly(memory), model)
        spec, manifest = plan.spec, plan.manifest
    return spec, report_on(manifest, task_named(str(spec.task)), spec.dataset.added_classes)

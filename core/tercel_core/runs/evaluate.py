"""An evaluation run: any model on any labelled data."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.sources.opening import Source, open_source
from tercel_core.data.split import SplitMemory
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.inference.bundle import Bundle, load_bundle
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.scoring import draw_bad_cases, score
from tercel_core.pipeline import verify
from tercel_core.pipeline.analyse import review, score_for_review
from tercel_core.pipeline.announce import announce_findings, announce_plan, announce_warnings
from tercel_core.pipeline.corrections import corrected
from tercel_core.pipeline.growth import growth_of
from tercel_core.pipeline.optional import warning_on_failure
from tercel_core.pipeline.read import (
    as_laid_out,
    read_as_resolved,
    read_without_labels,
    split_up,
    with_growth,
)
from tercel_core.pipeline.resolve import require_fit
from tercel_core.pipeline.results import keep_results
from tercel_core.pipeline.seen import UnseenScorer, sides_in
from tercel_core.pipeline.testing import with_intervals
from tercel_core.spec.dataset import DatasetSpec, Split, SplitSpec
from tercel_core.spec.events import Scored
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.results import BadCase, Scores
from tercel_core.tasks.registry import task_named


@dataclass(frozen=True)
class Evaluated:
    split: str
    scores: Scores
    bad_cases: list[BadCase]


def evaluate(
    spec: JobSpec | dict[str, Any],
    bundle: Path,
    context: RunContext,
    memory: SplitMemory | None = None,
) -> Evaluated:
    if isinstance(spec, dict):  # The call implies the kind and the model.
        spec = {"kind": "evaluate", "model": bundle.name} | spec
    loaded, earlier = load_bundle(bundle, context.device), sides_in(bundle)
    spec, manifest = plan_evaluation(parse_spec(spec), loaded, context, memory, earlier)
    model, task, split = loaded.model, task_named(loaded.model.task), str(spec.split)
    samples = manifest.of(split)
    announce_plan(spec, manifest, context)

    unseen = UnseenScorer(model, manifest, split, BundleFile(bundle).digests("train"))
    scored = score_for_review(model, manifest, samples, context, also=[unseen.add])
    scorer = scored.scorer
    scores = unseen.beside(with_intervals(scorer, samples, spec.dataset), context)
    announce_warnings(scorer, context)
    for name, altered in task.conditions(spec, samples).items():
        scores.setdefault("conditions", {})[name] = score(
            model, manifest, altered, context
        ).scores()
    keep_results(scorer.results(), bundle, context.output)
    result = Evaluated(split, scores, draw_bad_cases(scorer, split, context))
    context.emit(Scored(split=split, scores=result.scores, bad_cases=result.bad_cases))
    analyser = task.analyser(partial(_training_samples, loaded, context))
    with warning_on_failure("review", context):
        review(model, manifest, scored, analyser, context, of_training=False)
    if spec.require:
        verify.conclude([verify.meets_require(spec.require, result.scores)], context)
    return result


def plan_evaluation(
    spec: JobSpec,
    loaded: Bundle,
    context: RunContext,
    memory: SplitMemory | None,
    earlier: Mapping[str, Split] | None = None,
) -> tuple[JobSpec, Manifest[Any]]:
    task = task_named(loaded.model.task)
    if spec.task not in (None, task.name):
        raise InvalidInput("invalid_spec", f"task: the model is for {task.name}. Drop the field.")
    require_fit(spec, task)
    source = open_source(spec.dataset, context)
    if spec.dataset.labelled is False:
        dataset, split, classes = source.dataset, spec.split, loaded.model.classes
        manifest = read_without_labels(source, dataset, classes, task, context)
    else:
        dataset, split, manifest = _read_labelled(spec, source, loaded, context, memory, earlier)
    growth = growth_of(dataset, context)
    manifest = with_growth(manifest, task, dataset, context, memory, growth)
    manifest = corrected(manifest, task, dataset, context, memory)
    if growth and manifest.samples:
        manifest = task.known_to(loaded.model, manifest)
        manifest = replace(manifest, findings=[*{f.detail: f for f in manifest.findings}.values()])
    split = split or ("test" if manifest.of("test") else "all")
    announce_findings(manifest, context)
    if not manifest.of(split):
        raise InvalidInput("empty_split", f"split: the data set has no '{split}' split. Use 'all'.")
    return spec.replace(task=task.name, split=split, dataset=dataset), manifest


def _read_labelled(
    spec: JobSpec,
    source: Source,
    loaded: Bundle,
    context: RunContext,
    memory: SplitMemory | None,
    earlier: Mapping[str, Split] | None,
) -> tuple[DatasetSpec, Any, Manifest[Any]]:
    """The data set's own files, with the split that is to be scored."""
    task, contents = task_named(loaded.model.task), source.contents()
    manifest = task.read_for(loaded.model, contents.files, as_laid_out(spec, contents), context)
    dataset = source.dataset.replace(format=contents.format or manifest.format)
    split = spec.split or ("test" if manifest.of("test") else "all")
    if split == "all":
        return dataset, split, replace(manifest, findings=[*contents.findings, *manifest.findings])
    is_given = bool(manifest.of(split)) and split != "train"
    dataset = _as_in_training(dataset, loaded.spec["dataset"], is_given)
    return dataset, split, task.placed(split_up(manifest, contents, dataset, memory, earlier))


def _as_in_training(dataset: DatasetSpec, trained: dict[str, Any], is_given: bool) -> DatasetSpec:
    """The model's own split settings, so that "test" means what it never saw."""
    split = SplitSpec.model_validate(trained["split"])
    if is_given or dataset.group_column or (dataset.split and dataset.split.group_pattern):
        return dataset.with_defaults(split=split.replace(group_pattern=None, group_column=None))
    return dataset.with_defaults(split=split, group_by=trained.get("group_by"))


def _training_samples(loaded: Bundle, context: RunContext) -> list[Sample[Any]]:
    """As far as the model's data can still be read here. Nothing is downloaded for it."""
    task = task_named(loaded.model.task)
    with suppress(TercelError):
        spec = parse_spec(loaded.spec)
        if spec.dataset.path or spec.dataset.id:
            manifest = read_as_resolved(spec, task, context)
            return corrected(manifest, task, spec.dataset, context).samples
    return []

"""An evaluation run: any model on any labelled data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.roots import locate, require_folder
from tercel_core.data.split import SplitMemory, assign_splits
from tercel_core.data.walk import list_files
from tercel_core.errors import InvalidInput
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.scoring import draw_bad_cases, score
from tercel_core.runs import closing
from tercel_core.runs.announce import announce_findings, announce_plan
from tercel_core.runs.resolve import require_fit
from tercel_core.spec.dataset import SplitSpec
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
    spec = parse_spec(spec)
    context.report("checking")
    loaded = load_bundle(bundle, context.device)
    model, task = loaded.model, task_named(loaded.model.task)
    if spec.task not in (None, task.name):
        raise InvalidInput("invalid_spec", f"task: the model is for {task.name}. Drop the field.")
    require_fit(spec, task)
    folder = require_folder(locate(spec.dataset.path, context.data_roots))
    manifest = task.read_for(model, list_files(folder, context.data_roots), spec, context)
    announce_findings(manifest, context)

    split = spec.split or ("test" if manifest.of("test") else "all")
    dataset = spec.dataset
    if split != "all":
        # Split as the model's training did, so that "test" means what it never saw.
        ratios = dataset.split or SplitSpec.model_validate(loaded.spec["dataset"]["split"])
        manifest, dataset = assign_splits(manifest, ratios, memory), dataset.replace(split=ratios)
    samples = manifest.of(split)
    if not samples:
        raise InvalidInput("empty_split", f"split: the data set has no '{split}' split. Use 'all'.")
    announce_plan(spec.replace(task=task.name, split=split, dataset=dataset), manifest, context)

    scorer = score(model, manifest, samples, context)
    scores = scorer.scores()
    for name, altered in task.conditions(spec, samples).items():
        scores.setdefault("conditions", {})[name] = score(
            model, manifest, altered, context
        ).scores()
    result = Evaluated(split, scores, draw_bad_cases(scorer, split, context))
    context.emit(Scored(split=split, scores=result.scores, bad_cases=result.bad_cases))
    if spec.require:
        closing.conclude([closing.meets_require(spec.require, result.scores)], context)
    return result

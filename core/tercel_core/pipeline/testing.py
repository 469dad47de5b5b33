"""Scores a model on held-out samples, and says how sure that score is."""

from typing import Any

from tercel_core.analysis.resampling import intervals_of
from tercel_core.context import Reporter
from tercel_core.data.manifest import Sample
from tercel_core.data.related.clusters import clusters_of
from tercel_core.inference.scoring import score
from tercel_core.pipeline.announce import announce_warnings
from tercel_core.pipeline.records import Plan
from tercel_core.pipeline.seen import UnseenScorer, used_for
from tercel_core.spec.dataset import DatasetSpec, SplitSpec
from tercel_core.spec.events import Scored
from tercel_core.spec.results import Scores
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.scorer import AnyScorer


def score_test_split(model: AnyModel, plan: Plan, context: Reporter) -> Scores | None:
    if not (samples := plan.manifest.of("test")):
        return None
    unseen = UnseenScorer(model, plan.manifest, "test", used_for("train", plan))
    tested = score(model, plan.manifest, samples, context, also=[unseen.add])
    scores = unseen.beside(with_intervals(tested, samples, plan.spec.dataset), context)
    context.emit(Scored(split="test", scores=scores))
    announce_warnings(tested, context)
    return scores


def with_intervals(scorer: AnyScorer, samples: list[Sample[Any]], dataset: DatasetSpec) -> Scores:
    """Related samples are drawn together, as ten photos of one leaf are not ten trials."""
    clusters = clusters_of(samples, (dataset.split or SplitSpec()).auto_group)
    scores = scorer.scores()
    found = intervals_of(scorer.results(), clusters).items()
    intervals = {metric: list(ends) for metric, ends in found if scores.get(metric) is not None}
    return scores | {"intervals": intervals, "groups": len(set(clusters.values()))}

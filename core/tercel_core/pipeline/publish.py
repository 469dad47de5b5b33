"""Makes a verified model a bundle that can serve, with its test score, and hands it over."""

from collections.abc import Collection

from tercel_core.context import Reporter
from tercel_core.inference.bundle import Bundle, save_bundle
from tercel_core.inference.latency import served_latency_ms, typical_sample
from tercel_core.inference.predictor import infer_all
from tercel_core.pipeline.licences import licences_of
from tercel_core.pipeline.records import Fitted, Plan, Trained
from tercel_core.pipeline.resume import data_revision
from tercel_core.pipeline.seen import seen_digests
from tercel_core.pipeline.testing import score_test_split
from tercel_core.pipeline.verify import VerifiedModel
from tercel_core.spec.results import MODEL_FILE
from tercel_core.spec.serving import Release


class Publisher:
    """Takes a run's model as soon as it can serve. This base class does nothing with it."""

    # Whether an earlier attempt has published, and the stages that have crashed one since.
    has_published = False
    crashed_stages: Collection[str] = ()

    def publish(self, trained: Trained) -> None:
        """The model has passed its checks. It has no ONNX graphs yet."""

    def update(self, trained: Trained) -> None:
        """Its bundle now holds the graphs too."""


def package(plan: Plan, fitted: Fitted, verified: VerifiedModel, context: Reporter) -> Trained:
    model, manifest, val = verified.model, plan.manifest, verified.scores
    model.learn_references(manifest, infer_all, context)
    model.references |= verified.references
    test = score_test_split(model, plan, context)
    release = Release(
        data_revision=data_revision(manifest),
        metrics={"val": val, "test": test},
        latency_ms=served_latency_ms(model, typical_sample(manifest), manifest, exports=False),
        licences=licences_of(plan),
    )
    path = context.output / MODEL_FILE
    save_bundle(Bundle(model, plan.spec.as_json(), release), path, seen_digests(plan))
    best, results = fitted.best, verified.validation.scorer.results()
    found = (best.best, val, test, best.bad_cases, verified.verification, release, results)
    return Trained(plan.spec, manifest, path, *found)

"""Decides whether a new model may replace the champion."""

from dataclasses import dataclass
from pathlib import Path

from tercel_core.context import RunContext
from tercel_core.errors import TercelError, listing
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.scoring import score
from tercel_core.pipeline.records import Trained
from tercel_core.spec.metrics import merit
from tercel_core.spec.results import Promotion, SameTest
from tercel_core.spec.serving import Results
from tercel_core.tasks.model import AnyModel

FEWEST_SAMPLES = 10
BY_HAND = "Promote it by hand if it should serve."


@dataclass(frozen=True)
class PromotionDecision:
    promotion: Promotion
    # The champion's, on the challenger's samples and labels.
    results: Results | None = None


def compare_with_champion(
    trained: Trained, champion: Path, context: RunContext
) -> PromotionDecision:
    """Score both on the new validation samples that neither was trained or tested on."""
    manifest, monitor = trained.manifest, trained.best.metric
    try:
        files = BundleFile(champion), BundleFile(trained.bundle)
        if (task := files[0].record["task"]) != trained.spec.task:
            detail = (
                f"The champion is a {task} model, so this one cannot serve under its name. Use it "
                "by its version, or export it and import it under another name."
            )
            return PromotionDecision(Promotion(promoted=False, detail=detail))
        if reason := _unlike(files[0], trained):
            return _refused(reason)
        used = set().union(*(file.digests(split) for file in files for split in ("train", "test")))
        samples = [sample for sample in manifest.of("val") if sample.digest not in used]
        if len(samples) < FEWEST_SAMPLES:
            return _refused(
                f"Only {len(samples)} validation samples are in neither model's training or test "
                f"split, and a comparison needs {FEWEST_SAMPLES}."
            )
        theirs = load_bundle(files[0], context.device).model
        rival = score(theirs, manifest, samples, context)
        test = _on_same_test_images(trained, theirs, files, context)
    except TercelError as error:
        return _refused(f"The champion could not be scored: {error}")
    old, new = rival.scores()[monitor], trained.val[monitor]
    if len(samples) < len(manifest.of("val")):
        model = load_bundle(files[1], context.device).model
        new = score(model, manifest, samples, context).scores()[monitor]
    detail = (
        f"On {len(samples)} validation samples its {monitor} is {_shown(new)}, and the champion's "
        f"{_shown(old)}."
    )
    is_as_good = new is not None and merit(monitor, new) >= merit(monitor, old)
    if test:
        detail += (
            f" On the same {test.samples} test images, which decide nothing, they have "
            f"{_shown(test.challenger)} and {_shown(test.champion)}."
        )
    promotion = Promotion(promoted=is_as_good, detail=detail, test=test)
    return PromotionDecision(promotion, rival.results())


def _on_same_test_images(
    trained: Trained, champion: AnyModel, files: tuple[BundleFile, BundleFile], context: RunContext
) -> SameTest | None:
    """Once the test split has changed, the two versions' own scores no longer compare."""
    manifest, metric = trained.manifest, trained.best.metric
    seen = files[0].digests("train") | files[1].digests("train")
    samples = [sample for sample in manifest.of("test") if sample.digest not in seen]
    is_unchanged = {sample.digest for sample in manifest.of("test")} == files[0].digests("test")
    if is_unchanged or not (samples and trained.test):
        return None
    own = trained.test
    if len(samples) < len(manifest.of("test")):
        own = score(
            load_bundle(files[1], context.device).model, manifest, samples, context
        ).scores()
    theirs = score(champion, manifest, samples, context).scores()
    return SameTest(
        metric=metric, samples=len(samples), challenger=own[metric], champion=theirs[metric]
    )


def _unlike(champion: BundleFile, trained: Trained) -> str | None:
    theirs, ours = champion.record["classes"], trained.manifest.classes
    if differing := set(theirs) ^ set(ours):
        return f"It and the champion do not have the same classes: {listing(sorted(differing))}."
    values = champion.record["spec"]["dataset"].get("mask_values", [])
    before = dict(zip(values, theirs, strict=False))
    now = zip(trained.spec.dataset.mask_values or [], ours, strict=False)
    if rebound := [value for value, name in now if before.get(value, name) != name]:
        return f"It and the champion give other names to the mask values {listing(rebound)}."
    return None


def _refused(reason: str) -> PromotionDecision:
    return PromotionDecision(Promotion(promoted=False, detail=f"{reason} {BY_HAND}"))


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"

"""Scores a model on samples, and keeps pictures of its worst mistakes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tercel_core.context import Reporter
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput, TercelError
from tercel_core.inference.predictor import infer_all
from tercel_core.parallel import map_ahead
from tercel_core.spec.results import BadCase, Phase
from tercel_core.tasks.model import AnyModel, Watcher
from tercel_core.tasks.scorer import AnyScorer


def score(
    model: AnyModel,
    manifest: Manifest[Any],
    samples: list[Sample[Any]],
    context: Reporter,
    phase: Phase = "scoring",
    inputs: Iterable[Any] | None = None,
    watch: Callable[[Sample[Any], Any], None] | None = None,
    also: Sequence[Watcher] = (),
) -> AnyScorer:
    """Without `inputs`, the model reads the original files, just as it does when serving.

    `watch` is shown each sample with its input, for a review. `also` get what the scorer does.
    """

    def read(sample: Sample[Any]) -> Any:
        try:
            return model.read_sample(sample, manifest)
        except TercelError as error:
            raise InvalidInput(error.code, f"{sample.name} cannot be scored: {error}.") from None

    if inputs is None:
        # An input that fills a batch alone is large, and must not be held several times over.
        inputs = map_ahead(read, samples, threads=int(model.batch_size > 1))
    scorer = model.scorer(manifest)
    if watch:
        scorer.expect_review()
    elif phase == "reviewing":
        scorer.expect_label_check()
    results = zip(samples, infer_all(model, inputs), strict=True)
    for sample, (given, output) in context.track(phase, results, len(samples)):
        scorer.add(sample, given, output)
        for watcher in also:
            watcher(sample, given, output)
        if watch:
            watch(sample, given)
    return scorer


def draw_bad_cases(scorer: AnyScorer, folder: str, context: Reporter) -> list[BadCase]:
    """Each case's `image_url` is its picture's path in the run's output folder."""
    cases = []
    for rank, mistake in enumerate(scorer.worst(), 1):
        assert mistake.draw, "a scorer keeps what its worst need"
        path = context.keep_picture(mistake.draw(), f"bad-cases/{folder}/{rank:02}.jpg")
        cases.append(mistake.case.model_copy(update={"image_url": path}))
    return cases

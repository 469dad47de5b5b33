"""Validates during training, publishes each new best, and knows what closing will cost."""

import shutil
import time
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.process_group import ProcessGroup
from tercel_core.inference.bundle import Bundle, save_bundle
from tercel_core.inference.bundle_file import Arrays
from tercel_core.inference.predictor import infer_all
from tercel_core.inference.scoring import draw_bad_cases, score
from tercel_core.pipeline.budget import LEAST_REVIEW, review_seconds
from tercel_core.pipeline.export import export_passes
from tercel_core.spec.events import Improved
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import Best, Scores
from tercel_core.tasks.base import Setup
from tercel_core.tasks.scorer import AnyScorer

# A request, or a resume from an older checkpoint, may still name an earlier best.
KEPT_BESTS = 3
PROBE_SECONDS, LONGEST_PROBE_SECONDS = 0.5, 5.0
# Saving, reloading and drawing, and a margin on the measured time to score.
CLOSING_OVERHEAD_SECONDS = 2.0
CLOSING_MARGIN = 0.25
EXPORT_SECONDS, EXPORT_SECONDS_PER_WEIGHT = 2.0, 5e-7


class SplitValidator:
    def __init__(
        self,
        setup: Setup,
        manifest: Manifest[Any],
        spec: JobSpec,
        context: RunContext,
        group: ProcessGroup,
        attached: Arrays | None = None,
    ) -> None:
        self._group, self._attached = group, attached
        self._setup, self._manifest, self._spec, self._context = setup, manifest, spec, context
        self._samples = manifest.of("val")
        self._closing_samples = 2 * len(self._samples) + len(manifest.of("test"))
        self._closing_samples += setup.model.reference_samples(manifest)
        self._overhead = CLOSING_OVERHEAD_SECONDS
        if context.exports:
            weights = sum(parameter.numel() for parameter in setup.model.network.parameters())
            self._overhead += EXPORT_SECONDS + weights * EXPORT_SECONDS_PER_WEIGHT
            self._closing_samples += export_passes(len(self._samples))
        self._latest: AnyScorer | None = None
        self._review_passes: float | None = None
        self._probed = self._probe() if spec.train.max_minutes else 0.0
        self._seconds_per_sample = self._probed

    def validate(self) -> Scores:
        began, at_hand = time.monotonic(), self._setup.validation_inputs
        share = self._group.share(len(self._samples))
        inputs = islice(at_hand(), share.start, share.stop) if at_hand else None
        model, samples = self._setup.model, self._samples[share]
        own = score(model, self._manifest, samples, self._context, "validating", inputs)
        self._latest = model.scorer(self._manifest)
        for part in self._group.gather(own):
            self._latest.absorb(part)
        self._latest.calibrate()
        measured = (time.monotonic() - began) / max(1, len(samples))
        # Inputs at hand skip the decoding that final scoring must do.
        self._seconds_per_sample = max(measured, self._probed) if at_hand else measured
        return self._latest.scores()

    def publish(self, best: Best) -> Improved:
        assert self._latest
        output, name = self._context.output, f"step-{best.step}"
        bundle = f"bundles/{name}.safetensors"
        save_bundle(
            Bundle(self._setup.model, self._spec.as_json()), output / bundle, self._attached
        )
        bad_cases = draw_bad_cases(self._latest, name, self._context)
        forget_bests(output, best.step, KEPT_BESTS)
        return Improved(best=best, bundle=bundle, scores=self._latest.scores(), bad_cases=bad_cases)

    def closing_seconds(self) -> float:
        scoring = self._seconds_per_sample * self._closing_samples
        review = self.review_seconds()
        rest = max(review, CLOSING_MARGIN * scoring + LEAST_REVIEW * review)
        return self._overhead + scoring + rest

    def review_seconds(self) -> float:
        if self._review_passes is None:  # Asked late, as a head fit stores features.
            self._review_passes = self._setup.analyser.passes(self._manifest)
        needed = self._seconds_per_sample * self._review_passes
        return review_seconds(needed, min(len(self._samples), 300), self._spec.train.max_minutes)

    def _probe(self) -> float:
        """Seconds to read and predict one file, as a budget must allow for it from the start.

        A median of batches: the first pays for warming up, and any may meet a busy moment.
        """
        model, times = self._setup.model, list[float]()
        for start in range(0, len(self._samples), model.batch_size):
            began, batch = time.monotonic(), self._samples[start : start + model.batch_size]
            list(infer_all(model, [model.read_sample(sample, self._manifest) for sample in batch]))
            times.append((time.monotonic() - began) / len(batch))
            if sum(times) * len(batch) > (
                PROBE_SECONDS if len(times) > 1 else LONGEST_PROBE_SECONDS
            ):
                break
        return median_low(times)


def forget_bests(output: Path, newest_step: int, keep: int) -> None:
    """Remove all but the last few bests up to this step, with their pictures."""
    steps = sorted(int(p.stem.removeprefix("step-")) for p in output.glob("bundles/step-*"))
    kept = [step for step in steps if step <= newest_step][-keep:]
    for step in set(steps) - set(kept):
        (output / f"bundles/step-{step}.safetensors").unlink()
        shutil.rmtree(output / f"bad-cases/step-{step}", ignore_errors=True)

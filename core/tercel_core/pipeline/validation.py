"""Validates during training, publishes each new best, and knows what closing will cost."""

import shutil
import time
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.process_group import ProcessGroup
from tercel_core.inference.bundle import Bundle, save_bundle
from tercel_core.inference.bundle_file import Arrays
from tercel_core.inference.latency import served_latency_ms, typical_sample
from tercel_core.inference.predictor import infer_all
from tercel_core.inference.scoring import draw_bad_cases, score
from tercel_core.pipeline.budget import ClosingPlan, plan_closing
from tercel_core.spec.events import Improved
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import Best, Scores
from tercel_core.tasks.base import Setup
from tercel_core.tasks.scorer import AnyScorer

# A request, or a resume from an older checkpoint, may still name an earlier best.
KEPT_BESTS = 3
PROBE_SECONDS, LONGEST_PROBE_SECONDS = 0.5, 5.0


class SplitValidator:
    # Earlier steps' bests are other candidates', and stay.
    first_step = 0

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
        self._latest: AnyScorer | None = None
        self._measured: float | None = None
        self._closing: ClosingPlan | None = None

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
        self._measured, self._closing = (time.monotonic() - began) / max(1, len(samples)), None
        return self._latest.scores()

    def publish(self, best: Best) -> Improved:
        assert self._latest
        output, name = self._context.output, f"step-{best.step}"
        bundle = f"bundles/{name}.safetensors"
        save_bundle(
            Bundle(self._setup.model, self._spec.as_json()), output / bundle, self._attached
        )
        bad_cases = draw_bad_cases(self._latest, name, self._context)
        forget_bests(output, best.step, KEPT_BESTS, self.first_step)
        return Improved(best=best, bundle=bundle, scores=self._latest.scores(), bad_cases=bad_cases)

    def closing_seconds(self) -> float:
        """From the last step on, and so with the last validation."""
        per_sample = self._from_file if self._measured is None else self._measured
        return per_sample * len(self._samples) / self._group.size + self._plan().seconds

    def review_seconds(self) -> float:
        return self._plan().review_seconds

    def _plan(self) -> ClosingPlan:
        if self._closing is None:
            model, manifest, seconds = self._setup.model, self._manifest, self._measured
            # Inputs at hand skip the decoding, or the whole backbone, that final scoring needs.
            if seconds is None or self._setup.validation_inputs:
                seconds = max(seconds or 0, self._from_file)
            self._closing = plan_closing(
                seconds,
                sum(parameter.numel() for parameter in model.network.parameters()),
                manifest,
                self._spec.train.max_minutes,
                self._context.exports,
                model.reference_samples(manifest),
                self._setup.analyser.passes(manifest),
                self._on_cpu,
            )
        return self._closing

    @cached_property
    def _on_cpu(self) -> float:
        """Seconds for one sample, where the device's own time does not tell."""
        model, manifest = self._setup.model, self._manifest
        if model.device.type == "cpu" or not self._spec.train.max_minutes:
            return 0.0
        return served_latency_ms(model, typical_sample(manifest), manifest, exports=False) / 1000

    @cached_property
    def _from_file(self) -> float:
        """Seconds to read and predict one file. It is timed when needed, after any first model.

        A median of batches: the first pays for warming up, and any may meet a busy moment.
        """
        if not self._spec.train.max_minutes:
            return 0.0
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


def forget_bests(output: Path, newest_step: int, keep: int, first_step: int = 0) -> None:
    """Remove all but the last few bests up to this step, with their pictures."""
    steps = sorted(int(p.stem.removeprefix("step-")) for p in output.glob("bundles/step-*"))
    steps = [step for step in steps if step >= first_step]
    kept = [step for step in steps if step <= newest_step][-keep:]
    for step in set(steps) - set(kept):
        (output / f"bundles/step-{step}.safetensors").unlink()
        shutil.rmtree(output / f"bad-cases/step-{step}", ignore_errors=True)

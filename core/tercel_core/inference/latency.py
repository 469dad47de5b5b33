"""How long a model takes for one image on the CPU, from its file to its answer."""

import time
from statistics import median
from typing import Any

import torch
from torch import Tensor

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.inference.bundle import as_served_on_cpu
from tercel_core.inference.predictor import infer_all, running_on
from tercel_core.inference.runtimes import EXACT_ON_CPU
from tercel_core.inference.trials import RuntimeTrials
from tercel_core.spec.predictions import AnswerOptions
from tercel_core.tasks.model import AnyModel

RUNS_PER_ROUND, MOST_ROUNDS = 3, 5
# No further round begins after this time, and no further tile of one image is run.
TIMING_SECONDS = 0.7


def served_latency_ms(
    model: AnyModel, sample: Sample[Any], manifest: Manifest[Any], exports: bool
) -> float:
    """In the runtime that would serve it in exact mode. The model may be on any device."""
    is_ready = model.device.type == "cpu" and not exports
    is_ready &= not any(module.training for module in model.network.modules())
    served = model if is_ready else as_served_on_cpu(model)
    if exports:
        trials = RuntimeTrials(served, [served.read_sample(sample, manifest)])
        for name in EXACT_ON_CPU:
            trials.try_exact(name)
        served = running_on(served, trials.quickest_exact())
    return latency_ms(served, sample, manifest)


def latency_ms(model: AnyModel, sample: Sample[Any], manifest: Manifest[Any]) -> float:
    """The lowest of several rounds' medians, as a busy moment only ever adds time."""
    began, medians = time.perf_counter(), list[float]()
    while len(medians) < MOST_ROUNDS and time.perf_counter() - began < TIMING_SECONDS:
        times = [_seconds_to_answer(model, sample, manifest)]
        if times[0] < 3 * TIMING_SECONDS:
            times += [_seconds_to_answer(model, sample, manifest) for _ in range(1, RUNS_PER_ROUND)]
        medians.append(median(times))
    return round(1000 * min(medians), 2)


def typical_sample(manifest: Manifest[Any]) -> Sample[Any]:
    """The validation sample of median size."""
    samples = sorted(manifest.of("val"), key=lambda s: (torch.Size(s.shape).numel(), s.digest))
    return samples[len(samples) // 2]


def _seconds_to_answer(model: AnyModel, sample: Sample[Any], manifest: Manifest[Any]) -> float:
    """A large volume takes minutes on a CPU, so its later tiles are counted and not run."""
    began, spared = time.perf_counter(), 0.0
    latest: dict[torch.Size, tuple[float, list[Tensor]]] = {}

    def run(values: Tensor) -> list[Tensor]:
        nonlocal spared
        asked = time.perf_counter()
        if values.shape in latest and asked - began > TIMING_SECONDS:
            spared += latest[values.shape][0]
            return [output.clone() for output in latest[values.shape][1]]
        outputs = model.run(values)
        latest[values.shape] = time.perf_counter() - asked, outputs
        return outputs

    given = model.read_sample(sample, manifest)
    for _, output in infer_all(running_on(model, run), [given]):
        model.answer(sample.name, given, output, AnswerOptions())
    return time.perf_counter() - began + spared

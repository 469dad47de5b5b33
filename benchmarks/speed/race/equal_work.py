"""Images a second with the same network, size, batch and augmentation, and every layer trained."""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import common
from benchmarks.speed.race import jobs
from benchmarks.speed.race.loops import Plan, Trace, in_own_process, lightning, plain
from benchmarks.speed.race.problems import script_for
from benchmarks.speed.race.scripts import LEAF_AUGMENTATION, Classifying
from tercel_core.engine.precision import DTYPES, choose_device, resolve_precision

BARE, SERVED = "Tercel's bare loop", "Tercel"


def matrix_peak(precision: str) -> float:
    """Operations a second in a large matrix product, by the quicker of torch's two libraries.

    On AMD cores the one behind `matmul` has half the speed of the one behind convolutions.
    """
    device = choose_device(None)
    made = partial(torch.randn, device=device, dtype=DTYPES[precision])
    scale = 4 if device.type == "cuda" else 1
    matrix, kernels = made(2048 * scale, 2048 * scale), made(256 * scale, 256 * scale, 3, 3)
    maps = made(16 * scale, 256 * scale, 28, 28).contiguous(memory_format=torch.channels_last)
    products = partial(torch.mm, matrix, matrix), partial(torch.conv2d, maps, kernels)
    return max(map(_operations_a_second, products))


def _operations_a_second(product: Callable[[], torch.Tensor]) -> float:
    with FlopCounterMode(display=False) as counter:
        product()
    times = []
    for _ in range(8):
        began = time.perf_counter()
        result = product()
        result[(0,) * result.ndim].item()
        times.append(time.perf_counter() - began)
    return counter.get_total_flops() / min(times)


def compare(
    spec: dict, steps: tuple[int, int], rounds: int, service: bool = True
) -> tuple[str, dict]:
    """Timed between two steps of one epoch, in turns. Both must be multiples of ten."""
    spec = spec | {"recipe": "plant-village"}
    with common.scratch() as scratch:
        script = script_for(spec, partial(Classifying, augmentation=LEAF_AUGMENTATION), scratch)
    plan, train = Plan(1e-3, 0, epochs=10, steps=steps[1]), script.spec.train
    contenders: dict[str, Callable[[], Trace]] = {
        "Plain loop": partial(in_own_process, plain, script, plan),
        "Lightning": partial(in_own_process, lightning, script, plan),
        BARE: partial(in_own_process, jobs.bare, spec, plan),
    } | ({SERVED: partial(jobs.posted, spec, "accuracy", plan)} if service else {})
    if not find_spec("lightning"):
        print("Lightning is not installed, and is left out.")
        del contenders["Lightning"]
    traces = {name: [] for name in contenders}
    for name in [*contenders] * rounds:
        traces[name].append(contenders[name]())

    images, precision = (
        (steps[1] - steps[0]) * train.batch_size,
        resolve_precision("auto", choose_device(None)),
    )
    rates = {
        n: [images / (t.steps[steps[1]] - t.steps[steps[0]]) for t in traces[n]] for n in traces
    }
    speed, work = {name: median(each) for name, each in rates.items()}, _operations(script)
    peaks = {name: matrix_peak(name) for name in {"fp32", precision}}
    lines = [
        f"{script.spec.network.backbone} at {train.image_size} pixels, "
        f"batch {train.batch_size}. The measured peak is "
        + " and ".join(f"{peak / 1e9:,.0f} GFLOP/s in {name}" for name, peak in peaks.items())
        + ".\n",
        "| | Images a second, in each round | Median speed against the plain loop "
        "| Share of the peak | Share of time waiting for data | Peak memory, GB |",
        "|---|---|---|---|---|---|",
    ]
    waits = {name: median(trace.waited for trace in traces[name]) for name in traces}
    for name in traces:
        share = speed[name] * work / peaks["fp32" if name == "Plain loop" else precision]
        cells = (
            ", ".join(f"{rate:.1f}" for rate in rates[name]),
            f"{speed[name] / speed['Plain loop']:.2f}",
        )
        more = (f"{share:.0%}", f"{waits[name]:.1%}", f"{max(t.peak_gb for t in traces[name]):.1f}")
        lines.append(f"| {name} | {' | '.join((*cells, *more))} |")

    ours = SERVED if service else BARE
    goals = (
        {"Plain loop": 1, "Lightning": 1}
        if precision == "fp32"
        else {"Plain loop": 2, "Lightning": 1.15}
    )
    checks = {
        f"{speed[ours] / speed[n]:.2f} times {n}'s speed": speed[ours] >= g * speed[n]
        for n, g in goals.items()
        if n in speed
    }
    checks["a step waits for data under 5% of its time"] = waits[ours] < 0.05
    if service:
        cost = speed[BARE] / speed[SERVED] - 1
        begins = jobs.seconds_to_begin({key: spec[key] for key in spec if key != "recipe"})
        lines.append(
            f"\nThe service costs {cost:+.1%} over the bare loop. On data that has been read "
            f"before, a default job begins its work {begins:.1f} s after the POST."
        )
        checks |= {"the service costs under 3%": cost < 0.03, "work begins within 3 s": begins < 3}
    return "\n".join(lines), checks


def _operations(script: Classifying) -> float:
    """Of one image's forward and backward pass."""
    images = torch.zeros(2, 3, *[script.spec.train.image_size] * 2)
    with FlopCounterMode(display=False) as counter:
        script.network()(images).sum().backward()
    return counter.get_total_flops() / len(images)

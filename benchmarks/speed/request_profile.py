"""Where the processor time of one request goes, while the service is as busy as it can be."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.traffic import steady
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.observing import Observer
from tercel_core.inference.predictor import Predictor, infer_all, running_on
from tercel_core.inference.runtimes import Runtime
from tercel_core.spec.predictions import AnswerOptions
from testkit.deployments import Deployment


def process_milliseconds(at: Deployment, url: str, files: list[Path], seconds: float) -> dict:
    """For each answer at 16 clients. The API includes its launcher."""
    (inference,) = at.processes("tercel_api.serving.process")
    groups = {
        "client": [psutil.Process()],
        "api": [process for process in at.processes() if process != inference],
        "inference": [inference],
    }

    def used() -> dict[str, float]:
        return {name: sum(sum(p.cpu_times()[:2]) for p in own) for name, own in groups.items()}

    before, answered = used(), len(steady(url, files, 16, seconds).latencies)
    return {name: 1000 * (now - before[name]) / answered for name, now in used().items()}


def stage_shares(bundle: Path, runtime_name: str, files: list[Path]) -> dict[str, float]:
    """Of the inference process's work on one thread: decoding, the network, and all else."""
    threads, spent = torch.get_num_threads(), Counter()

    def timed(name: str, work: Callable) -> Callable:
        def run(*arguments):
            began, result = time.perf_counter(), work(*arguments)
            spent[name] += time.perf_counter() - began
            return result

        return run

    torch.set_num_threads(1)
    plain = Predictor(bundle).model
    model = running_on(
        plain, timed("network", Runtime(runtime_name, plain, BundleFile(bundle).graph))
    )
    observer = Observer(model)

    def answer(file: Path) -> None:
        given = timed("decoding", model.read)(file.read_bytes())
        ((_, output),) = infer_all(model, [given])
        observer(given, output, found := model.answer("a", given, output, AnswerOptions()))
        found.model_dump_json()

    answer(files[0])
    spent.clear()
    for file in files:
        timed("all", answer)(file)
    torch.set_num_threads(threads)
    total = spent.pop("all")
    spent["answer"] = total - spent.total()
    return {name: seconds / total for name, seconds in spent.items()}


def operations(bundle: Path, file: Path) -> int:
    """In the network's products and convolutions, for one file."""
    model = Predictor(bundle).model
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        list(infer_all(model, [model.read(file)]))
    return counter.get_total_flops()

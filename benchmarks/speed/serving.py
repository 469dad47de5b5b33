"""Tercel beside LitServe, and FastAPI with PyTorch or ONNX Runtime, on the same real files."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.common import conclude, hardware, is_small
from benchmarks.speed.race.equal_work import matrix_peak
from benchmarks.speed.request_profile import operations, process_milliseconds, stage_shares
from benchmarks.speed.traffic import Traffic, steady
from benchmarks.trained import Trained, trained
from tercel.local import free_port
from tercel_core.hardware import cpu_count, cpu_flags
from tercel_core.inference.backends import VNNI_FLAGS
from tercel_core.subprocesses import kill_child, start_child
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch
from testkit.programs import REPOSITORY

MODELS = ("resnet", "transformer", "detector")
OTHERS, MODES = ("plain", "litserve", "onnx", "onnx-1"), ("exact", "fast")
HAS_VNNI = bool(VNNI_FLAGS & cpu_flags())
ROUNDS = 3


@contextmanager
def other_server(name: str, model: Trained) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}/predict"
    paths = os.pathsep.join([str(REPOSITORY), os.environ.get("PYTHONPATH", str(REPOSITORY))])
    options = {"env": {"PYTHONPATH": paths}, "stdout": subprocess.DEVNULL}
    server = start_child(
        "benchmarks.speed.other_servers", name, str(model.bundle), str(port), **options
    )
    try:
        while True:
            assert server.poll() is None, f"{name} did not start"
            with suppress(httpx.TransportError):
                sent = {"files": model.test[0].path.read_bytes()}
                httpx.post(url, files=sent, timeout=120, trust_env=False).raise_for_status()
                break
            time.sleep(0.5)
        yield url
    finally:
        kill_child(server)


def sent_files(model: Trained) -> list[Path]:
    return [sample.path for sample in model.test[::3]]


def race(
    model: Trained, tercel: str, seconds: float, rounds: int
) -> dict[tuple[str, int], Traffic]:
    """In turns, so that a period of noise affects every server alike."""
    files, results = sent_files(model), {}
    with ExitStack() as stack:
        urls = {name: stack.enter_context(other_server(name, model)) for name in OTHERS}
        urls |= {m: f"{tercel}/predict?model={model.name}&mode={m}" for m in MODES}
        for url in urls.values():
            steady(url, files, 4, seconds / 2)
        for _ in range(rounds):
            for key in ((name, clients) for name in urls for clients in (1, 16)):
                turn, total = steady(urls[key[0]], files, key[1], seconds), results.get(key)
                if total:
                    turn.seconds, turn.statuses = (
                        turn.seconds + total.seconds,
                        turn.statuses + total.statuses,
                    )
                    turn.latencies += total.latencies
                results[key] = turn
    return results


def show_profile(at: Deployment, model: Trained, mode: str, turn: Traffic, peak: float) -> float:
    """Gives the network's share of the service's processor time."""
    url, files = f"{at.http.base_url}/predict?model={model.name}&mode={mode}", sent_files(model)
    spent = process_milliseconds(at, url, files, turn.seconds / 2)
    client, inference = spent.pop("client"), spent.pop("inference")
    shares = stage_shares(model.bundle, turn.runtime, files[:20])
    spent |= {name: inference * share for name, share in shares.items()}
    speed = cpu_count() * operations(model.bundle, files[0]) / spent["network"] * 1000
    parts = ", ".join(f"{name} {value:.1f}" for name, value in spent.items())
    share = spent["network"] / sum(spent.values())
    print(f"{model.name}, {mode}, ms of a core: {parts}, and the client's {client:.1f}.")
    print(f"  The network has {share:.0%}, at {speed / peak:.0%} of the fp32 peak.", flush=True)
    return share


def measure(at: Deployment, model: Trained, small: bool, peak: float) -> dict[str, bool]:
    model.serve_on(at)
    results = race(model, str(at.http.base_url), *((0.1, 1) if small else (2, ROUNDS)))
    ratios = {name: results[name, 16].rate / results["litserve", 16].rate for name, _ in results}
    for name, ratio in ratios.items():
        turns = results[name, 1], results[name, 16]
        cells = [
            f"{t.rate:.1f} | {t.milliseconds(50):.0f} and {t.milliseconds(99):.0f}" for t in turns
        ]
        runtime = f", {turns[1].runtime}" * (name in MODES)
        print(f"| {model.name} | {name}{runtime} | {' | '.join(cells)} | {ratio:.2f} |")
    statuses = {status for turn in results.values() for status in turn.statuses}
    checks = {f"{model.name}: every request is answered": statuses == {200}}
    if not small:
        checks[f"{model.name}: exact is no slower than ONNX Runtime"] = (
            ratios["exact"] >= ratios["onnx"]
        )
        for mode, factor in zip(MODES, (1.5, 3 if HAS_VNNI else 2.3), strict=True):
            share = show_profile(at, model, mode, results[mode, 16], peak)
            checks[f"{model.name}: {mode} is {factor} times LitServe, or nine tenths network"] = (
                ratios[mode] >= factor or share >= 0.9
            )
    return checks


def main() -> None:
    small, checks = is_small(__doc__), {}
    with scratch() as folder:
        models = [trained(name, folder, small) for name in MODELS[: 1 if small else None]]
        peak = 0.0 if small else matrix_peak("fp32")
        with deployed("embedded", folder, workers=0, OMP_NUM_THREADS=str(cpu_count())) as at:
            for model in models:
                checks |= measure(at, model, small, peak)
    vnni = "with" if HAS_VNNI else "without"
    print(f"On {hardware()}, {vnni} VNNI, and a peak of {peak / 1e9:.0f} GFLOP/s in fp32.")
    conclude(checks)


if __name__ == "__main__":
    main()

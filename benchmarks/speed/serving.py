"""Tercel beside a plain FastAPI server and LitServe, on the same models and real files."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.common import conclude, hardware, is_small
from benchmarks.speed.traffic import Traffic, steady
from benchmarks.trained import Trained, trained
from tercel.local import free_port
from tercel_core.hardware import cpu_count
from tercel_core.subprocesses import kill_child, start_child
from testkit.deployments import deployed
from testkit.environment import scratch
from testkit.programs import REPOSITORY

OTHERS = ("plain", "litserve")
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


def race(
    model: Trained, tercel: str, seconds: float, rounds: int
) -> dict[tuple[str, int], Traffic]:
    """In turns, so that a period of noise affects every server alike."""
    files, results = [sample.path for sample in model.test[::3]], {}
    with ExitStack() as stack:
        urls = {name: stack.enter_context(other_server(name, model)) for name in OTHERS}
        urls |= {m: f"{tercel}/predict?model={model.name}&mode={m}" for m in ("exact", "fast")}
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


def main() -> None:
    small, checks = is_small(__doc__), {}
    names = ["resnet"] if small else ["resnet", "classification", "segmentation", "detection"]
    has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
    with scratch() as folder:
        models = [trained(name, folder, small) for name in names]
        with deployed("embedded", folder, workers=0, OMP_NUM_THREADS=str(cpu_count())) as at:
            for model in models:
                model.serve_on(at)
                results = race(model, str(at.http.base_url), *((0.1, 1) if small else (3, ROUNDS)))
                best = max(results[name, 16].rate for name in OTHERS)
                for name in (*OTHERS, "exact", "fast"):
                    cells = [
                        f"{t.rate:.1f} | {t.milliseconds(50):.0f} | {t.milliseconds(99):.0f}"
                        for t in (results[name, 1], results[name, 16])
                    ]
                    ratio, runtime = results[name, 16].rate / best, results[name, 16].runtime
                    print(
                        f"| {model.name} | {name}: {runtime} | {' | '.join(cells)} | {ratio:.2f} |"
                    )
                statuses = {status for turn in results.values() for status in turn.statuses}
                checks[f"{model.name}: every request is answered"] = statuses == {200}
                if model.name == "resnet" and not small:
                    for mode, factor in {"exact": 1.5, "fast": 3}.items():
                        factor = factor if has_vnni else 1
                        checks[f"{mode} is {factor} times as quick"] = (
                            results[mode, 16].rate >= factor * best
                        )
    print(f"On {hardware()}, {'with' if has_vnni else 'without'} VNNI.")
    conclude(checks)


if __name__ == "__main__":
    main()

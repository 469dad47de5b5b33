"""Serving while the champion changes, under ten times its load, and beside a training job."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import conclude, hardware, is_small, real_data
from benchmarks.speed.traffic import flood, steady
from benchmarks.trained import trained
from tercel_core.hardware import cpu_count
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch


def swapping(at: Deployment, url: str, files: list, name: str, swaps: int) -> dict[str, bool]:
    """Between two swaps, every answer must come from the champion of that period."""
    done, periods = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(steady, url, files, 8, 3600, done)
        for number in range(swaps):
            path, body = ("rollback", None) if number % 2 else ("promote", {"version": 2})
            champion = at.call("POST", f"/models/{name}/{path}", json=body).json()["champion"]
            began = time.monotonic()
            time.sleep(0.4)
            periods.append((began, time.monotonic(), champion))
        done.set()
    traffic = sending.result()
    named = [
        (json.loads(body)["model"]["version"], champion)
        for sent, answered, body in traffic.answers
        for began, ended, champion in periods
        if began < sent and answered < ended
    ]
    print(f"{swaps} swaps under {traffic.statuses.total()} requests: {dict(traffic.statuses)}")
    return {
        "no request fails while the champion changes": set(traffic.statuses) == {200},
        "each answer is the champion's": set(named) == {(1, 1), (2, 2)},
    }


def overloading(at: Deployment, url: str, files: list, seconds: float, small: bool) -> dict:
    normal, alone = steady(url, files, 16, seconds / 10), steady(url, files, 1, seconds / 20)
    serving = at.processes("tercel_api") + at.processes("tercel_api.serving.process")
    memory, health = [], []
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(flood, url, files, 10 * normal.rate, seconds)
        while not sending.done():
            began = time.monotonic()
            at.http.get("/healthz").raise_for_status()
            health.append(time.monotonic() - began)
            memory.append(sum(process.memory_info().rss for process in serving) / 1e6)
            time.sleep(seconds / 100)
    traffic, ended = sending.result(), time.monotonic()
    # From the last request: what still waited has been answered by now.
    backlog = ended - (traffic.answers[0][0] + traffic.seconds)
    afterwards = steady(url, files, 1, seconds / 60)
    early, late = max(memory[: len(memory) // 4 + 1]), max(memory)
    refusals = sorted(traffic.refusal_latencies) or [0]
    print(
        f"{traffic.statuses.total() / traffic.seconds:.0f} requests a second, against",
        f"{normal.rate:.0f}: {dict(traffic.statuses)}.",
        f"A refusal takes {1000 * refusals[len(refusals) // 2]:.0f} ms.",
        f"Memory goes from {early:.0f} to {late:.0f} MB.",
        f"/healthz answers within {1000 * max(health):.0f} ms. {backlog:.1f} s later a request",
        f"takes {afterwards.milliseconds(50):.0f} ms, against {alone.milliseconds(50):.0f} before.",
    )
    checks = {
        "overload gives answers or 503s with Retry-After": set(traffic.statuses) <= {200, 503}
        and traffic.statuses[503] == len(traffic.refusal_latencies),
        "memory stays flat": late < 1.1 * early,
    }
    is_normal = backlog < 4 and afterwards.milliseconds(50) < 1.5 * alone.milliseconds(50)
    return checks if small else checks | {"service is normal within 5 seconds": is_normal}


def beside_training(at: Deployment, url: str, files: list) -> dict[str, bool]:
    idle = steady(url, files, 16, 8)
    spec = {"dataset": {"path": str(real_data("plantvillage-potato"))}, "recipe": "plant-village"}
    job_id = at.submit(spec | {"name": "busy"})
    while at.job(job_id)["progress"]["step"] < 1:
        time.sleep(0.5)
    busy = steady(url, files, 16, 8)
    at.call("POST", f"/jobs/{job_id}/cancel")
    print(f"Beside a training job it serves {busy.rate / idle.rate:.2f} of its rate.")
    return {"training does not starve serving": busy.rate > 0.7 * idle.rate}


def main() -> None:
    small = is_small(__doc__)
    with scratch() as folder:
        model, root = trained("resnet", folder, small), folder if small else real_data(".")
        with deployed("embedded", root, int(not small), OMP_NUM_THREADS=str(cpu_count())) as at:
            for _ in range(2):
                model.serve_on(at)
            url = f"{at.http.base_url}/predict?model={model.name}"
            files = [sample.path for sample in model.test[::3]]
            checks = swapping(at, url, files, model.name, 10 if small else 20)
            checks |= overloading(at, url, files, 1 if small else 60, small)
            checks |= {} if small else beside_training(at, url, files)
    print(f"On {hardware()}.")
    conclude(checks)


if __name__ == "__main__":
    main()

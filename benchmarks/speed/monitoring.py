"""What capture and drift cost a service that serves as fast as it can."""

import os
from contextlib import suppress
from statistics import median

import psutil

from benchmarks.common import Stack, conclude, fresh_stack, hardware, real_data
from benchmarks.speed.traffic import steady
from benchmarks.trained import trained
from testkit.environment import scratch

CLIENTS, ROUNDS, SECONDS = 16, 12, 4


def cpu_seconds(stack: Stack) -> float:
    used = 0.0
    for process in stack.process.children(recursive=True):
        with suppress(psutil.Error):
            used += sum(process.cpu_times()[:2])
    return used


def main() -> None:
    """Two services take turns. Each round has other files, as a copy is never captured twice."""
    images = sorted(real_data("plantvillage-potato").glob("*/*/*.JPG"))
    with scratch() as folder, fresh_stack(folder, TERCEL_WATCH_DRIFT="false") as plain:
        bundle = trained("resnet", folder, small=False).bundle
        with fresh_stack(folder) as watching:
            for stack in (plain, watching):
                stack.client.import_model(bundle, "leaves")
            dataset = watching.client.capture("leaves", {"share": 0.1})["dataset"]
            watching.client.dataset(dataset, wait=True)
            rates, costs = [], []
            for number in range(-1, ROUNDS):
                files, found = [folder / f"{n}.jpg" for n in range(500)], {}
                for file, image in zip(files, images[number % 4 :: 4], strict=False):
                    file.write_bytes(image.read_bytes() + os.urandom(4))
                for stack in (plain, watching)[:: 1 if number % 2 else -1]:
                    before = cpu_seconds(stack)
                    traffic = steady(
                        f"{stack.client.url}/predict?model=leaves", files, CLIENTS, SECONDS
                    )
                    found[stack is watching] = (
                        traffic.rate,
                        (cpu_seconds(stack) - before) / len(traffic.latencies),
                    )
                if number >= 0:  # The first round loads the model.
                    rates.append(found[True][0] / found[False][0])
                    costs.append(found[True][1] / found[False][1])
            kept, drift = (
                watching.client.capture("leaves")["images"],
                watching.client.drift("leaves"),
            )
    print(f"On {hardware()}, at {found[False][0]:.0f} images a second, with {kept} captured:")
    print(f"The rate is x{median(rates):.3f} ({min(rates):.3f} to {max(rates):.3f})")
    print(f"The CPU time for an image is x{median(costs):.3f}")
    conclude(
        {
            "both were at work": kept > 0 and drift["requests"] == 200,
            "they cost under 5% of the rate": median(rates) > 0.95,
        }
    )


if __name__ == "__main__":
    main()

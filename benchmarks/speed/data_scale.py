"""How checking grows with the number of images, and what a large upload costs the API."""

import io
import time
import zipfile
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from benchmarks.common import conclude, hardware, is_small, peak_memory
from benchmarks.reliability.datasets import checked, uploaded
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch

SIDE, CLASSES = 256, 20
MB = 2**20


def draw(folder: Path, count: int) -> Path:
    """JPEGs that differ in their last bytes, so that none is a duplicate."""
    rng, pictures = np.random.default_rng(0), []
    for number in range(CLASSES):
        coarse = Image.fromarray(rng.integers(0, 256, (SIDE // 8, SIDE // 8, 3), np.uint8))
        coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC).save(file := io.BytesIO(), "JPEG")
        pictures.append(file.getvalue())
        (folder / str(number)).mkdir(parents=True)
    for number in range(count):
        content = pictures[number % CLASSES] + f"{folder.name} {number}".encode()
        (folder / f"{number % CLASSES}/{number}.jpg").write_bytes(content)
    return folder


def large_zip(path: Path, megabytes: int) -> Path:
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(megabytes // 3 + 1):
            Image.fromarray(rng.integers(0, 256, (1024, 1024, 3), np.uint8)).save(
                file := io.BytesIO(), "BMP"
            )
            archive.writestr(f"{number % 2}/{number}.bmp", file.getvalue())
    return path


def browse(at: Deployment, dataset: str, count: int) -> dict[str, float]:
    """The seconds that each step takes."""
    seconds = {}

    def timed(step: str, url: str, **query) -> httpx.Response:
        began = time.monotonic()
        answer = at.call("GET", url, params=query or None, timeout=600)
        seconds[step] = time.monotonic() - began
        return answer

    samples = f"{dataset}/samples"
    first = timed("first page", samples).json()["items"][0]
    last = timed("last page", samples, cursor=count - 100).json()["items"][0]
    timed("page of one class and split", samples, label=CLASSES - 1, split="val")
    timed("first picture", first["image_url"])
    timed("later picture", last["image_url"])
    return seconds


def main() -> None:
    small = is_small(__doc__)
    few, megabytes = (50, 150) if small else (10_000, 2048)
    with scratch() as folder, deployed("embedded", folder, workers=1) as at:
        sets = {
            count: {"path": str(draw(folder / str(count), count))} for count in (100, few, 10 * few)
        }
        checked(at, json=sets[100])  # This one waits for the worker to start, so it is not timed.
        (spawner,) = at.processes("tercel_worker.spawner")[:1]
        _, with_few = checked(at, json=sets[few])
        with peak_memory(spawner.children) as checking:
            dataset, with_many = checked(at, json=sets[10 * few])
        same, again = checked(at, json=sets[10 * few])
        browsing = browse(at, f"/datasets/{dataset['id']}", 10 * few)

        (api,), archive = at.processes("tercel_api"), large_zip(folder / "large.zip", megabytes)
        before = api.memory_info().rss
        with peak_memory(lambda: [api]) as uploading:
            sent, _ = uploaded(at, archive)
    growth = (uploading[0] - before) / MB
    print(
        f"On {hardware()}: {few} images {with_few:.1f} s; {10 * few} {with_many:.1f} s "
        f"({with_many / with_few:.1f} times) and {checking[0] / 1e9:.2f} GB; again {again:.2f} s "
        f"({with_many / again:.1f} times quicker). {megabytes} MB uploaded add {growth:.0f} MB."
    )
    print("; ".join(f"{step} {seconds:.2f} s" for step, seconds in browsing.items()))
    checks = {
        "every image is counted": sum(dataset["splits"].values()) == 10 * few,
        "the second check says the same": same["class_counts"] == dataset["class_counts"],
        "checking stays under 2 GB": checking[0] < 2e9,
        "the upload is read and adds under 100 MB": sent["status"] == "ready" and growth < 100,
    }
    timed = {
        "ten times the images take at most 12 times as long": with_many <= 12 * with_few,
        "a page of samples takes under a hundredth of the check": all(
            100 * seconds <= with_many for step, seconds in browsing.items() if "page" in step
        ),
        "checking again is 10 times quicker": 10 * again <= with_many,
    }
    conclude(checks if small else checks | timed)


if __name__ == "__main__":
    main()

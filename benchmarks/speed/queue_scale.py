"""How quickly the labelling queue answers among 100,000 images, and in how much memory.

The images are tiny and their vectors are of colours, which are as wide as a backbone's.
"""

import time
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.common import conclude, fresh_stack, hardware, is_small, peak_memory
from testkit.environment import scratch

CLASSES, PAGES, PAGE = 20, 20, 24


def main() -> None:
    count, rng = 1000 if is_small(__doc__) else 100_000, np.random.default_rng(0)
    looks = rng.integers(40, 215, (CLASSES, 8, 8, 3))
    with scratch() as folder:
        (folder / "pool").mkdir()
        for number in range(count):
            pixels = looks[kind := number % CLASSES] + rng.integers(-40, 40, (8, 8, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(
                folder / f"pool/{kind} {rng.bytes(6).hex()}x.bmp"
            )
        with fresh_stack(folder, HF_HOME=str(folder / "hub"), HF_HUB_OFFLINE="1") as stack:
            client, began = stack.client, time.monotonic()
            source = {"path": str(folder / "pool"), "labelled": False, "task": "classification"}
            dataset = client.add_dataset(source | {"classes": [*map(str, range(CLASSES))]})["id"]
            client.dataset(dataset, wait=True)
            while (queue := client.queue(dataset, wait=120))["with_features"] + queue[
                "near_twins"
            ] < count:
                time.sleep(1)
            print(
                f"On {hardware()}, {count:,} images were ready in {time.monotonic() - began:.0f} s."
            )
            pages, refits, known = [], [], stack.process.children(recursive=True)

            def rankers() -> list:
                return [p for p in stack.process.children(recursive=True) if p not in known]

            api = [p for p in known if "tercel_api" in p.cmdline()]
            with peak_memory(lambda: api) as of_api, peak_memory(rankers) as of_ranking:
                for page in range(PAGES):
                    names = [item["sample"] for item in queue["items"]]
                    client.correct(
                        dataset,
                        [{"sample": n, "action": "relabel", "label": n.split()[0]} for n in names],
                    )
                    began = time.monotonic()
                    queue = client.queue(dataset, PAGE)
                    pages.append(time.monotonic() - began)
                    if page % 4 == 0:
                        queue = client.queue(dataset, PAGE, wait=60)
                        refits.append(time.monotonic() - began)
    right = np.mean([i["suggested"]["label"] == i["sample"].split()[0] for i in queue["items"]])
    print(f"The first page after labels, which waits for suggestions: {pages[0]:.2f} s")
    print(f"Later pages: median {median(pages[1:]):.2f} s, longest {max(pages[1:]):.2f} s")
    print(f"A refit: median {median(refits):.1f} s. Right suggestions: {right:.2f}")
    print(f"Peak memory: API {of_api[0] >> 20} MB, ranking job {of_ranking[0] >> 20} MB")
    conclude(
        {
            "a page comes within a second": max(pages[1:]) < 1,
            "no process passes 1 GB": 0 < of_api[0] < 2**30 and 0 < of_ranking[0] < 2**30,
        }
    )


if __name__ == "__main__":
    main()

"""The real data sets by path and as uploads, and the potatoes as a hub's parquet shards."""

import time
from pathlib import Path

from benchmarks.common import conclude, is_small, real_data
from tercel_core.hardware import cpu_count
from testkit.deployments import Deployment, deployed
from testkit.environment import scratch
from testkit.packing import as_shards, zipped
from testkit.tiny_jobs import tiny_specs

# What each set's publishers left in it: a finding's code, and how often.
FLAWS = {
    "plantvillage-potato": {},
    "msd-hippocampus": {"unpaired_files": 3},
    "bccd": {"degenerate_boxes": 2, "overlapping_lists": 1},
    "aquarium": {"degenerate_boxes": 2, "misdirected_paths": 2},
}
COMPARED = ("task", "format", "classes", "splits", "class_counts", "sizes")


def checked(at: Deployment, **request) -> tuple[dict, float]:
    """The data set once its check has ended, and the seconds from the request's answer."""
    where = at.call("POST", "/datasets", **request).headers["location"]
    began = time.monotonic()
    while (dataset := at.call("GET", where).json())["status"] == "checking":
        time.sleep(max(0.02, (time.monotonic() - began) / 100))
    return dataset, time.monotonic() - began


def uploaded(at: Deployment, path: Path) -> tuple[dict, float]:
    with path.open("rb") as file:
        return checked(at, files={"file": file}, timeout=600)


def counts(dataset: dict) -> dict[str, int]:
    return {finding["code"]: finding["count"] for finding in dataset["findings"]}


def trains_from_shards(at: Deployment, data: Path, folder: Path, small: bool) -> bool:
    images = sorted(path for path in data.rglob("*.*") if path.suffix.lower() in (".jpg", ".png"))
    as_shards(
        images, sorted({path.parent.name for path in images}), folder / "shards/data/train", 4
    )
    dataset, _ = uploaded(at, zipped(folder / "shards", folder / "shards.zip"))
    spec = {"dataset": {"id": dataset["id"]}, "recipe": "plant-village", "train": {"epochs": 2}}
    if small:
        spec |= tiny_specs(folder, 10)["classification"] | {"dataset": spec["dataset"]}
    job = at.wait(at.submit(spec))
    print(f"As parquet: {job['splits']}, {job['error'] or job['metrics']['test']['accuracy']}")
    is_split = abs(job["splits"]["test"] / len(images) - 0.15) < 0.02
    return job["status"] == "succeeded" and is_split


def main() -> None:
    small, checks = is_small(__doc__), {}
    with scratch() as folder:
        sets = {name: real_data(name) for name in (["bccd"] if small else FLAWS)}
        with deployed(
            "embedded", real_data("."), workers=1, OMP_NUM_THREADS=str(cpu_count())
        ) as at:
            for name, path in sets.items():
                by_path, first = checked(at, json={"path": str(path)})
                _, again = checked(at, json={"path": str(path)})
                sent, _ = uploaded(at, zipped(path, folder / f"{name}.zip"))
                print(
                    f"{name}: {first:.2f} s, again {again:.2f} s; {sent['splits']} {counts(sent)}"
                )
                is_alike = all(sent[key] == by_path[key] is not None for key in COMPARED)
                checks[f"{name}: the upload reads as the path"] = is_alike
                checks[f"{name}: its flaws are findings"] = (
                    counts(sent) == counts(by_path) and FLAWS[name].items() <= counts(sent).items()
                )
            if small:
                tiny_specs(folder, 10)
            leaves = folder / "classification" if small else sets["plantvillage-potato"]
            checks["parquet shards train"] = trains_from_shards(at, leaves, folder, small)
    conclude(checks)


if __name__ == "__main__":
    main()

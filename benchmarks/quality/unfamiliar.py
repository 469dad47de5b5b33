"""Whether small models, with 30 validation images, flag foreign images and spare their own."""

import random
import shutil
from pathlib import Path

import numpy as np

from benchmarks.common import conclude, real_data
from tercel_core.context import RunContext
from tercel_core.inference.predictor import Predictor
from tercel_core.runs.train import train
from testkit.environment import scratch

SIZES = {"train": 120, "val": 30, "test": 100}
FOREIGN_PER_SET, MOST_CLASSES = 25, 6
PHOTOS = {
    "groceries": "*/*/*.jpg",
    "plantvillage-potato": "*/*/*.JPG",
    "aquarium": "*/images/*",
    "bccd": "JPEGImages/*",
    "coffee-leaves": "leaf/*",
    "magnetic-tiles": "train/*/*",
    "nuclei": "images/*",
}


def shuffled(name: str) -> list[Path]:
    files = sorted(real_data(name).glob(PHOTOS[name]))
    return random.Random(0).sample(files, len(files))


def label_of(path: Path) -> str:
    """An aquarium photo has no class, and is given that of its first box."""
    if path.parent.name != "images":
        return path.parent.name
    return (path.parents[1] / "labels" / f"{path.stem}.txt").read_text()[:1] or "none"


def small_set(name: str, folder: Path) -> Path:
    files = shuffled(name)
    classes = list(dict.fromkeys(map(label_of, files)))[:MOST_CLASSES]
    remaining = iter(path for path in files if label_of(path) in classes)
    for split, count in SIZES.items():
        for number, path in zip(range(count), remaining, strict=False):
            (target := folder / split / label_of(path)).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target / f"{number}.jpg")
    return folder


def main() -> None:
    checks = {}
    for name in ("groceries", "plantvillage-potato", "aquarium"):
        with scratch() as folder:
            spec = {
                "dataset": {"path": str(small_set(name, folder / "data"))},
                "train": {"epochs": 3},
            }
            trained = train(spec, RunContext(folder / "run", exports=False))
            predictor, flagged = Predictor(trained.bundle), {}
            for other in PHOTOS.keys() - {name}:
                files = [(other, path) for path in shuffled(other)[:FOREIGN_PER_SET]]
                flagged[other] = np.mean([answer.unfamiliar for answer in predictor.predict(files)])
        own, foreign = trained.test["unfamiliar"], np.mean(list(flagged.values()))
        least = min(flagged, key=flagged.get)
        print(f"{name}: own {own:.3f}, foreign {foreign:.3f}, least {least} {flagged[least]:.2f}")
        checks[f"{name} flags 90% of the foreign images"] = foreign >= 0.9
        checks[f"{name} flags at most 10% of its own"] = own <= 0.1
    conclude(checks)


if __name__ == "__main__":
    main()

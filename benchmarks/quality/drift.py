"""How soon altered or foreign images are drift, and how often held-out ones are, for each task."""

import os
import random
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.common import conclude, real_data
from tercel_core.analysis import drift
from tercel_core.context import RunContext
from tercel_core.data.decoding.cases import Case
from tercel_core.inference.predictor import Predictor
from tercel_core.runs.train import read_for_training, train
from tercel_core.spec.job import parse_spec
from testkit.environment import scratch

FROZEN = {
    "network": {"architecture": "probe", "backbone": "resnet18.a1_in1k"},
    "train": {"image_size": 160, "head_images": 800},
}
BRIEF = {"train": {"max_minutes": 1.5}}
# The data set, its spec, and the set whose images are foreign to it.
MODELS = {
    "classification of groceries": ("groceries", FROZEN, "aquarium"),
    "classification of leaves": ("plantvillage-potato", FROZEN, "coffee-leaves"),
    "multi_label": ("coffee-leaves", FROZEN | {"task": "multi_label"}, "plantvillage-potato"),
    "detection": ("aquarium", BRIEF | {"network": {"backbone": "resnet18.a1_in1k"}}, "groceries"),
    "segmentation": ("nuclei", {"task": "segmentation", "train": {"epochs": 3}}, "magnetic-tiles"),
    "anomaly": ("magnetic-tiles", {"task": "anomaly", "train": {"max_minutes": 1}}, "bccd"),
}
MOST_HELD_OUT, WINDOWS, STEP = 600, 300, 10
ALTERED = {
    # A hundredth of the longer side.
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(max(image.size) / 100)),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
}


def signatures(predictor: Predictor, files: list) -> np.ndarray:
    predictor.predict_cases([Case([""], file) for file in files], observations=(seen := {}))
    return np.stack([np.frombuffer(each.signature, np.float32) for each in seen.values()])


def altered(path: Path, change) -> bytes:
    change(Image.open(path).convert("RGB")).save(file := BytesIO(), "BMP")
    return file.getvalue()


def gathered(name: str, folder: Path) -> dict[str, np.ndarray]:
    """The signatures of validation and of each stream. Faulty parts would be true drift."""
    data, fields, other = MODELS[name]
    spec, context = (
        {"dataset": {"path": str(real_data(data))}, **fields},
        RunContext(folder, exports=False),
    )
    predictor, rng = Predictor(train(spec, context).bundle), random.Random(0)
    manifest = read_for_training(parse_spec(spec), context)[2]
    test = [s.path for s in manifest.of("test") if name != "anomaly" or s.target.kind == "good"]
    foreign = [p for p in sorted(real_data(other).rglob("*")) if p.suffix.lower() == ".jpg"]
    test, foreign = (rng.sample(files, len(files)) for files in (test, foreign))
    streams = {"held out": test[:MOST_HELD_OUT], "foreign": foreign[: drift.WINDOW]}
    streams |= {
        how: [altered(p, change) for p in test[: drift.WINDOW]] for how, change in ALTERED.items()
    }
    found = {how: signatures(predictor, files) for how, files in streams.items()}
    found["classes"] = np.array(predictor.model.classes)
    return found | {"reference": predictor.model.references[drift.REFERENCE]}


def judged(name: str, found: dict[str, np.ndarray]) -> dict[str, bool]:
    rng, classes = np.random.default_rng(0), found["classes"].tolist()

    def window(how: str) -> np.ndarray:
        return rng.choice(found[how], drift.WINDOW, replace=len(found[how]) < drift.WINDOW)

    def verdict(rows: np.ndarray):
        return drift.compare(found["reference"], rows[-drift.WINDOW :], classes)

    scores = [verdict(window("held out")).score for _ in range(WINDOWS)]
    alarms = np.mean(np.greater(scores, 1))
    sizes = f"{len(found['reference'])} validation and {len(found['held out'])} held-out images"
    print(f"{name}, {sizes}: false alarms {alarms:.3f}, highest score {max(scores):.2f}")
    checks = {f"{name}: at most 1 in 100 held-out windows is drift": alarms <= 0.01}
    for how in ("blurred", "darkened", "foreign"):
        before, after = window("held out"), window(how)
        counts = range(STEP, drift.WINDOW + 1, STEP)
        first = next((n for n in counts if verdict(np.r_[before, after[:n]]).drifted), None)
        print(f"  {how}: after {first} requests. {verdict(after).detail}", flush=True)
        checks[f"{name}: {how} images are drift within 200 requests"] = bool(first)
    return checks


def main() -> None:
    """BENCHMARK_MODELS names a folder that keeps the signatures."""
    checks = {}
    with scratch() as folder:
        for name in MODELS:
            kept = Path(os.environ.get("BENCHMARK_MODELS") or folder) / f"drift of {name}.npz"
            if not kept.exists():
                np.savez(kept, **gathered(name, folder / name))
                shutil.rmtree(folder / name)
            checks |= judged(name, dict(np.load(kept)))
    conclude(checks)


if __name__ == "__main__":
    main()

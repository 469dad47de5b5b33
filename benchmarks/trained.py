"""The models that the serving scripts use. BENCHMARK_MODELS names a folder that keeps them."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import RESNET, real_data
from tercel_core.backbones.published import DINO_SMALL
from tercel_core.context import RunContext
from tercel_core.data.manifest import Sample
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.runs.train import read_for_training, train
from tercel_core.spec.job import parse_spec
from testkit.deployments import Deployment
from testkit.tiny_jobs import tiny_specs

# The first candidate of every default classifier.
PROBE = {"architecture": "probe", "backbone": DINO_SMALL}
REAL = {
    "classification": ("plantvillage-potato", RESNET | {"max_error_rate": 0.02}),
    # A plain ResNet-18 at 224 pixels, as other servers' figures are given for.
    "resnet": ("plantvillage-potato", {"recipe": "plant-village", "train": {"epochs": 1}}),
    "transformer": (
        "plantvillage-potato",
        {"network": PROBE, "train": {"image_size": 168, "head_images": 300}},
    ),
    "detector": ("bccd", {"train": {"max_minutes": 10}}),
    "segmentation": ("msd-hippocampus", {"train": {"max_minutes": 3}}),
    "detection": ("bccd", RESNET | {"train": {"max_minutes": 3}}),
}


@dataclass(frozen=True)
class Trained:
    name: str
    bundle: Path
    classes: list[str]
    test: list[Sample]
    scores: dict

    def serve_on(self, at: Deployment) -> dict:
        with self.bundle.open("rb") as file:
            return at.call("POST", f"/models/import?name={self.name}", files={"file": file}).json()


def trained(name: str, scratch: Path, small: bool) -> Trained:
    if small:
        spec = tiny_specs(scratch / name, 30)["classification" if name == "resnet" else name]
    else:
        spec = {"dataset": {"path": str(real_data(REAL[name][0]))}, **REAL[name][1]}
    keeping = None if small else os.environ.get("BENCHMARK_MODELS")
    kept = Path(keeping or scratch) / f"{name}.safetensors"
    context = RunContext(scratch / f"{name} run")
    if not kept.exists():
        shutil.copyfile(train(spec, context).bundle, kept)
    record, manifest = BundleFile(kept).record, read_for_training(parse_spec(spec), context)[2]
    scores = record["release"]["metrics"]["test"]
    return Trained(name, kept, record["classes"], manifest.of("test"), scores)

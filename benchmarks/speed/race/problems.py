"""What is raced on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks import common
from benchmarks.common import RESNET
from benchmarks.speed.race.scripts import (
    LEAF_AUGMENTATION,
    Classifying,
    Detecting,
    Script,
    Segmenting,
)
from tercel_core.context import RunContext
from tercel_core.engine.precision import choose_device
from tercel_core.runs.train import plan_training, read_for_training
from tercel_core.spec.job import parse_spec

CROP_MARGIN, SMALLEST_CROP = 0.1, 12


@dataclass(frozen=True)
class Problem:
    title: str
    # Given a scratch folder, it returns the data set's.
    data: Callable[[Path], Path]
    script: Callable[..., Script]
    metric: str
    rates: tuple[float, ...]
    epochs: int
    # How many times sooner than each baseline Tercel is to be.
    goals: dict[str, float]
    # Without one, it is the best score of the plain loop, as the median over seeds.
    target: float | None = None
    # A length is given in epochs, as the baselines' is: a time budget's steps vary with the noise.
    fields: dict = field(default_factory=dict)


def script_for(spec: dict, make: Callable[..., Script], scratch: Path) -> Script:
    context = RunContext(scratch / "plan")
    plan = plan_training(parse_spec(spec), choose_device(None), context, None, None)
    return make(plan.spec, plan.manifest)


def aquarium_crops(scratch: Path) -> Path:
    """Each box as an image of its class, in its photo's split."""
    spec = parse_spec({"dataset": {"path": str(common.real_data("aquarium"))}})
    for sample in read_for_training(spec, RunContext(scratch / "boxes"))[2].samples:
        photo = Image.open(sample.path).convert("RGB")
        for number, (label, left, top, right, bottom, _) in enumerate(sample.target.boxes):
            if min(right - left, bottom - top) >= SMALLEST_CROP:
                across, down = CROP_MARGIN * (right - left), CROP_MARGIN * (bottom - top)
                corners = (left - across, top - down, right + across, bottom + down)
                inside = [
                    min(max(0, at), side) for at, side in zip(corners, photo.size * 2, strict=True)
                ]
                (folder := scratch / "crops" / sample.split / label).mkdir(
                    parents=True, exist_ok=True
                )
                photo.crop(inside).save(folder / f"{sample.path.stem}-{number}.jpg", quality=95)
    return scratch / "crops"


def _real(name: str) -> Callable[[Path], Path]:
    return lambda scratch: common.real_data(name)


LEAVES = partial(Classifying, size=224, augmentation=LEAF_AUGMENTATION)
PROBLEMS = {
    "potato": Problem(
        "Potato leaves", _real("plantvillage-potato"), LEAVES, "accuracy", (1e-3, 3e-3, 3e-4), 4,
        {"plain": 5, "lightning": 3}, target=0.99, fields=RESNET,
    ),
    "crops": Problem(
        "Aquarium crops", aquarium_crops, Classifying, "accuracy", (1e-3, 3e-3, 3e-4), 4,
        {"plain": 3}, fields=RESNET,
    ),
    "hippocampus": Problem(
        "Hippocampus", _real("msd-hippocampus"), Segmenting, "dice", (3e-3, 1e-2, 1e-3), 6,
        {"plain": 2}, fields={"train": {"epochs": 3, "eval_interval": 3}},
    ),
    "bccd": Problem(
        "Blood cells", _real("bccd"), Detecting, "map", (6e-4, 2e-3, 2e-4), 6,
        {"plain": 2}, fields={"train": {"epochs": 3, "eval_interval": 3}},
    ),
}  # fmt: skip

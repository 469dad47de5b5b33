"""Fills the memory from the good training images. No step follows."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from tercel_core.backbones.weights import state_digest
from tercel_core.context import Workspace
from tercel_core.data.feature_store import FeatureStore
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.engine.precision import autocast, exact_inference
from tercel_core.engine.workload import FittedWorkload
from tercel_core.spec.training import TrainSpec
from tercel_core.tasks.anomaly.coreset import coreset
from tercel_core.tasks.anomaly.model import AnomalyModel
from tercel_core.tasks.normalize import floored

# The memory is chosen among at most so many patches, which bounds the fit's own memory.
MOST_PATCHES = {"cpu": 200_000, "cuda": 1_000_000}
# The shares of a budget by which the features, and then the choice among them, must be done.
FEATURES_DEADLINE, CORESET_DEADLINE = 0.5, 0.6
FEWEST_IMAGES, LOSS_PATCHES = 8, 2000


class MemoryWorkload(FittedWorkload):
    def __init__(
        self, model: AnomalyModel, manifest: Manifest[Part], train: TrainSpec, context: Workspace
    ) -> None:
        self.network, self.backbone = model.network, model.network.backbone
        self._model, self._train, self._context = model, train, context
        good = (s for s in manifest.of("train") if s.target.kind == manifest.classes[0])
        self.samples = sorted(good, key=lambda sample: sample.digest)
        self.draws = np.ones(len(self.samples))

    def examples(self) -> Iterator[np.ndarray]:
        for sample in self.samples[:100]:
            yield self._model.read(sample.path).pixels.reshape(-1, 3)[::17].T / 255

    @torch.no_grad()
    def fit(self) -> dict[str, float]:
        memory, (rows, owners) = self._model.network.memory, self._candidates()
        spread, memory.mean[:] = torch.std_mean(rows, 0, correction=0)
        memory.scale[:] = 1 / floored(spread) / len(spread) ** 0.5
        some = rows[:: 1 + len(rows) // LOSS_PATCHES].clone()
        rows.sub_(memory.mean).mul_(memory.scale)
        has_time = partial(self._is_before, CORESET_DEADLINE)
        chosen = coreset(rows, len(memory.patches), self._train.seed, has_time)
        memory.patches[:], memory.owners[:] = rows[chosen], owners[chosen]
        return {"loss": float(memory(some).mean())}

    def features(self, sample: Sample[Part]) -> Tensor:
        def computed() -> np.ndarray:
            pixels = torch.tensor(self._model.read(sample.path).pixels[None], device=device)
            with exact_inference(device), autocast(self._train.precision, device):
                return self._model.network.eval().features(pixels)[0].half().cpu().numpy()

        device = self._model.device
        return torch.tensor(self._store.kept(sample.digest, computed), device=device).float()

    def _candidates(self) -> tuple[Tensor, Tensor]:
        """Patches of as many images as there is time for, each with its image's number."""
        most = MOST_PATCHES.get(self._model.device.type, MOST_PATCHES["cpu"]) / len(self.samples)
        seeded, rows, owners = torch.Generator().manual_seed(self._train.seed), list[Tensor](), []
        for sample in self._context.track("fitting_head", self.samples, len(self.samples)):
            if len(rows) >= FEWEST_IMAGES and not self._is_before(FEATURES_DEADLINE):
                self._context.warn(
                    "images_not_used",
                    f"There was time for {len(rows)} of the {len(self.samples)} good images. Raise "
                    "train.max_minutes to use them all.",
                )
                break
            patches = self.features(sample).flatten(0, 1)
            rows.append(patches[torch.randperm(len(patches), generator=seeded)[: math.ceil(most)]])
            owners += [owner_number(sample)] * len(rows[-1])
        return torch.cat(rows), torch.tensor(owners, device=self._model.device)

    def _is_before(self, share: float) -> bool:
        return self._context.elapsed() < share * 60 * (self._train.max_minutes or math.inf)

    @cached_property
    def _store(self) -> FeatureStore:
        model, network = self._model, self._model.network
        shaping = model.config.model_dump(exclude={"threshold", "false_alarm_rate", "memory_size"})
        weights = state_digest(network.normalize, network.backbone)
        return FeatureStore([model.task, weights, shaping, self._train.precision], self._context)


def owner_number(sample: Sample[Part]) -> int:
    return int(sample.digest[:15], 16)

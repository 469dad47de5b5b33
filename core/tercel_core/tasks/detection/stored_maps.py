"""A frozen transformer's maps of the samples' views, computed once and kept in the cache."""

import numpy as np
import torch

from tercel_core.backbones.weights import state_digest
from tercel_core.context import Workspace
from tercel_core.data.boxes import Boxes
from tercel_core.data.feature_store import FeatureStore
from tercel_core.data.manifest import Sample
from tercel_core.engine.precision import autocast, exact_inference
from tercel_core.files import fingerprint
from tercel_core.tasks.detection.model import BoxModel
from tercel_core.tasks.detection.schema import BoxTrain
from tercel_core.tasks.detection.tiles import Levels
from tercel_core.tasks.detection.views import View
from tercel_core.tasks.objects.records import Resized, WithMaps


class StoredMaps:
    """Pixels and maps are (row, column, channel)."""

    def __init__(self, model: BoxModel, train: BoxTrain, context: Workspace) -> None:
        self._network, self._device, self._train = model.network, model.device, train
        shaping = model.config.model_dump(include={"blocks", "image_size", "intensity", "decoder"})
        weights = state_digest(model.network.normalize, model.network.backbone)
        self._store = FeatureStore(["maps", weights, shaping], context)
        self._augmentation = fingerprint(train.augment.model_dump())

    def view(
        self, sample: Sample[Boxes], pixels: np.ndarray, number: int
    ) -> tuple[View, np.ndarray, np.ndarray]:
        """With its pixels and its maps. `pixels` are the sample's, as the model reads them."""
        spec, patch = self._train.augment, self._network.multiple
        view = View.of(number, sample.digest, pixels.shape, patch, spec)
        name = self._name(sample, number)
        seen = self._store.kept(
            f"{name}-pixels", lambda: view.pixels(pixels, sample.digest, patch, spec)
        )
        return view, seen, self._store.kept(name, lambda: self._maps(seen, sample))

    def has(self, sample: Sample[Boxes], number: int) -> bool:
        return self._name(sample, number) in self._store

    def entry(self, sample: Sample[Boxes], number: int) -> tuple[FeatureStore, str]:
        return self._store, self._name(sample, number)

    def added_to(self, given: Resized, sample: Sample[Boxes]) -> Resized:
        """A photo that is served in tiles has no maps as a whole."""
        if isinstance(given, Levels) and given.finer:
            return given
        return WithMaps(
            given.pixels, given.height, given.width, self.view(sample, given.pixels, 0)[2]
        )

    def _name(self, sample: Sample[Boxes], number: int) -> str:
        if sample.split != "train":
            return f"{sample.digest}-exact"
        drawn = f"-{number}-{self._augmentation}" if number else ""
        return f"{sample.digest}-{self._train.precision}{drawn}"

    def _maps(self, pixels: np.ndarray, sample: Sample[Boxes]) -> np.ndarray:
        """Validation's are exact, so that it scores as the served model does."""
        is_exact = sample.split != "train"
        image = torch.tensor(pixels[None], device=self._device).permute(0, 3, 1, 2) / 255
        with (
            exact_inference(self._device),
            autocast("fp32" if is_exact else self._train.precision, self._device),
        ):
            maps = self._network.features(image)[1][0].permute(1, 2, 0)
        return (maps.float() if is_exact else maps.half()).cpu().numpy()

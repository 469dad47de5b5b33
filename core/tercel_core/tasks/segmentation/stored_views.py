"""Trains a head on a frozen transformer's maps, which are computed once for each of a few views."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tercel_core.backbones.weights import state_digest
from tercel_core.data.feature_store import FeatureStore
from tercel_core.engine.precision import autocast
from tercel_core.engine.workload import Batch
from tercel_core.files import fingerprint
from tercel_core.tasks.augment.geometry import draw_transforms
from tercel_core.tasks.segmentation.workload import PREPROCESSING, MaskWorkload

UNCHANGED = np.eye(2, 3)


class StoredViews(MaskWorkload):
    """A view is a patch's place and geometry. Colours still change anew, for the head alone."""

    def fetch(self, items: np.ndarray, rng: np.random.Generator, fraction: float) -> Batch:
        corners, transforms = zip(*(self._view(item, rng) for item in items), strict=True)
        views = np.column_stack([items, corners, np.reshape(transforms, (len(items), -1))])
        return self._patches(items, corners) | {"views": torch.from_numpy(views)}

    def augment(self, batch: Batch, rng: np.random.Generator, fraction: float) -> Batch:
        views = batch["views"].cpu().numpy()
        images, masks = self._warped(batch, views[:, -UNCHANGED.size :].reshape(-1, 2, 3))
        maps = torch.stack([self._maps(*each) for each in zip(views, images, strict=True)])
        return {"images": self._jittered(images, rng), "masks": masks[:, 0], "maps": maps}

    def _logits(self, batch: Batch) -> Tensor:
        network = self._model.network
        maps = batch["maps"].permute(0, 3, 1, 2).float()
        return network.decode(network.normalize(batch["images"]), [maps])

    def _view(self, item: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """It depends on the sample's content and not on its position, so later jobs share it."""
        assert self._train.stored_views
        patches = self.draws[item]
        number = int(rng.integers(math.ceil(self._train.stored_views * patches)))
        own = np.random.default_rng([int(fingerprint(self._digests[item]), 16), number])
        corner = self._corner(self._cache[item], own)
        is_plain = number < patches
        return corner, UNCHANGED if is_plain else draw_transforms(self._train.augment, own, 1)[0]

    def _maps(self, view: np.ndarray, image: Tensor) -> Tensor:
        """Each is computed alone and rounded as it is stored, so a resume sees the same values."""
        name = fingerprint([self._digests[int(view[0])], view[1:].tolist()])
        if (stored := self._store.get(name)) is not None:
            return torch.tensor(stored, device=image.device)
        network = self._model.network
        with autocast(self._train.precision, image.device):
            levels = network.encoder(network.normalize(image[None]))
        maps = torch.cat(levels, 1)[0].permute(1, 2, 0).half().contiguous()
        self._store.put(name, maps.cpu().numpy())
        return maps

    @cached_property
    def _store(self) -> FeatureStore:
        """Opened at the first step, as `init_from` and a resume load their weights late."""
        network = self._model.network
        shaping = PREPROCESSING | {"backbone", "blocks", "patch_size", "context_slices", "decoder"}
        key = [
            self._model.task,
            state_digest(network.encoder, network.normalize),
            self._settings.model_dump(include=shaping),
            self._margins,
            self._train.precision,
        ]
        return FeatureStore(key, self._context)

"""Training pictures: a part of an image, moved and scaled, with its objects' numbers and boxes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from scipy import ndimage

from tercel_core.data.boxes import Boxes
from tercel_core.spec.instances import Instance
from tercel_core.tasks.augment.geometry import draw_transforms
from tercel_core.tasks.instance_segmentation.loss import IGNORED
from tercel_core.tasks.objects.records import Resized
from tercel_core.tasks.shared_fields import WarpAugment

# The share of crops that is put on an object.
ON_OBJECTS = 0.5


class Scene(NamedTuple):
    pixels: np.ndarray
    numbers: np.ndarray
    # The class of each number, from 0, which has none.
    labels: np.ndarray

    @classmethod
    def of(cls, given: Resized, target: Boxes, classes: list[str]) -> Self:
        """A pixel has one object. Where two overlap, the smaller is taken to be in front."""
        objects = [each for each in target.boxes if isinstance(each, Instance)]
        objects.sort(key=lambda each: (not each.ignored, -each.area))
        numbers = np.zeros((given.height, given.width), np.int32)
        for number, each in enumerate(objects, 1):
            left, top, right, bottom = map(int, each[1:5])
            window = numbers[top:bottom, left:right]
            window[each.window(given.height)] = IGNORED if each.ignored else number
        resized = Image.fromarray(numbers).resize(
            given.pixels.shape[1::-1], Image.Resampling.NEAREST
        )
        labels = [0, *(0 if each.ignored else classes.index(each.label) for each in objects)]
        return cls(given.pixels, np.asarray(resized), np.array(labels))

    def boxes(self) -> np.ndarray:
        """For each number, around what is seen of it."""
        corners = np.zeros((len(self.labels), 4), np.float32)
        for number, window in enumerate(ndimage.find_objects(self.numbers), 1):
            if window:
                corners[number] = window[1].start, window[0].start, window[1].stop, window[0].stop
        return corners

    def crop(
        self,
        shape: Sequence[int],
        spec: WarpAugment,
        rng: np.random.Generator,
        on_objects: float = ON_OBJECTS,
    ) -> Self:
        """What lies past the image's edge is ignored."""
        size, own = np.array(shape[::-1]), np.array(self.numbers.shape[::-1])
        middle, transform = rng.uniform(0, own), draw_transforms(spec, rng, 1)[0]
        if rng.random() < on_objects and len(places := np.argwhere(self.numbers[::4, ::4] > 0)):
            middle = 4 * rng.choice(places)[::-1] + size * rng.uniform(-0.4, 0.4, 2)
        # Clipping shows an image's border often. Whole pixels keep an unwarped crop sharp.
        slack = np.maximum(own - size, 0)
        start = (middle - size / 2).clip(0, slack).round() + np.minimum(own - size, 0) // 2
        offset = start + size / 2 + (transform[:, 2] * size - transform[:, :2] @ size) / 2
        return self.warped(np.c_[transform[:, :2], offset], shape)

    def warped(self, matrix: np.ndarray, shape: Sequence[int]) -> Self:
        """`matrix` leads from a position in the result to the one that it shows."""
        how = (shape[1], shape[0]), Image.Transform.AFFINE, matrix.ravel().tolist()
        ground = tuple(self.pixels[::8, ::8].mean((0, 1)).astype(int).tolist())
        pixels = Image.fromarray(self.pixels).transform(
            *how, Image.Resampling.BILINEAR, fillcolor=ground
        )
        numbers = Image.fromarray(self.numbers).transform(*how, fillcolor=IGNORED)
        return self._replace(pixels=np.asarray(pixels), numbers=np.asarray(numbers))

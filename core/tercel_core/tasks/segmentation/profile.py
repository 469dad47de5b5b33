"""What the training samples are like, summed up for choosing defaults."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from tercel_core.data.decoding.intensity import Range
from tercel_core.data.manifest import Sample
from tercel_core.data.mask_coding import IGNORE
from tercel_core.spec.training import Plane
from tercel_core.tasks.segmentation.labels import class_pixels
from tercel_core.tasks.segmentation.survey import Facts, Truth

# Samples are surveyed in axial order; these are the same axes in each plane's order.
AXES: dict[Plane, list[int]] = {"axial": [0, 1, 2], "coronal": [1, 0, 2], "sagittal": [2, 0, 1]}
THICK_SLICES = 1.5
OFF_CENTRE = 0.08


@dataclass(frozen=True)
class Profile:
    samples: list[Sample[Truth]]
    classes: list[str]

    @property
    def facts(self) -> list[Facts]:
        return [sample.target.facts for sample in self.samples]

    @property
    def is_volumes(self) -> bool:
        return self.facts[0].is_volume

    @property
    def has_spacing(self) -> bool:
        return all(facts.spacing for facts in self.facts)

    @property
    def channels(self) -> int:
        return max(facts.channels for facts in self.facts)

    @property
    def is_ct(self) -> bool:
        return self.channels == 1 and fmean(facts.has_air for facts in self.facts) > 0.5

    def shapes(self, plane: Plane | None) -> np.ndarray:
        return np.array([sample.shape for sample in self.samples])[:, AXES[plane or "axial"]]

    def spacings(self, plane: Plane | None) -> np.ndarray:
        spacings = [(facts.spacing if plane else None) or (1.0, 1.0, 1.0) for facts in self.facts]
        return np.array(spacings)[:, AXES[plane or "axial"]]

    def acquired_plane(self) -> Plane:
        """The plane in which the volumes are sharpest."""
        spacing, shape = np.median(self.spacings("axial"), 0), np.median(self.shapes("axial"), 0)
        if shape.min() == 1:
            return list(AXES)[int(shape.argmin())]
        is_thick = spacing.max() > THICK_SLICES * spacing.min()
        return list(AXES)[int(spacing.argmax()) if is_thick else 0]

    def ct_window(self) -> Range:
        """The values that the labelled structures have, with a little to spare on both sides."""
        ranges = [facts.foreground_range for facts in self.facts if facts.foreground_range]
        lows, highs = np.array(ranges or [(-1000, 1000)]).T
        low, high = np.percentile(lows, 10), np.percentile(highs, 90)
        spare = max(50, 0.1 * (high - low))
        return float(round(low - spare)), float(round(high + spare))

    def foreground_share(self) -> float:
        counts = [class_pixels(sample.target) for sample in self.samples]
        return fmean(1 - (count[0] + count[IGNORE]) / count.total() for count in counts)

    def thinnest_structure(self) -> float:
        """About how many pixels thick the finest class is: twice its area over its outline."""
        thicknesses = []
        for coded in self._by_class():
            counts = [(f.census.pixels[code], f.census.solid[code]) for f, code in coded]
            if own := [2 * pixels / (pixels - solid) for pixels, solid in counts if pixels]:
                thicknesses.append(median(own))
        return min(thicknesses, default=math.inf)

    def has_one_sided_classes(self) -> bool:
        """Mirroring would teach the wrong thing about a left kidney, or a liver."""
        if any(re.search(r"(?i)(?<![a-z])(left|right)(?![a-z])", name) for name in self.classes):
            return True
        for coded in self._by_class():
            sides = [facts.sides[code] for facts, code in coded if code in facts.sides]
            if sides and abs(fmean(sides)) > max(OFF_CENTRE, 3 * np.std(sides) / len(sides) ** 0.5):
                return True
        return False

    def _by_class(self) -> Iterator[list[tuple[Facts, int]]]:
        """For each class but the background, every sample's facts and its own code for it."""
        for index in range(1, len(self.classes)):
            yield [(s.target.facts, s.target.coding.codes[index]) for s in self.samples]

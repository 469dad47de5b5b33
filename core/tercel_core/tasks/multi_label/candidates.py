"""The usual networks compete with one that scores patches, as a tag is often a small spot."""

import math
from collections.abc import Iterator

from tercel_core.backbones.published import CONVNEXT
from tercel_core.tasks.defaults import median_side
from tercel_core.tasks.search import Proposal
from tercel_core.tasks.whole_image.candidates import MARGIN, MOST_VIEWS, Ladder

NAME = "frozen ConvNeXt, by patches"
LARGEST_SIZE, SMALLEST_SIZE, SIZE_STEP = {"cpu": 320, "gpu": 448}, 160, 32
# The shares of the spare time that maps may take before and after it has the lead.
MAPS_SHARE, LATER_SHARE = 0.5, 0.85
# The cache is asked to hold no more.
MOST_MAPS = 8000
STEPS, BATCH, FEWEST_EPOCHS = 800, 32, 6
VIEWS = {"warp": 1.0, "zoom": 0.1, "rotation": 5.0, "shift": 0.03}


class TagLadder(Ladder):
    def free(self) -> Iterator[Proposal]:
        search, leader = self._search, self._search.leader
        if leader and self._has_mistakes(leader) and NAME not in search.proposals:
            yield from self._by_patches(NAME, search.spec.train.image_size)
        if not (leader and leader.architecture == "patches"):
            yield from super().free()
        elif self._has_mistakes(leader) and search.has_budget:
            stored = search.proposals[NAME].train["stored_views"]
            yield from self._by_patches(f"{NAME} of more views", leader.image_size, stored)

    def _by_patches(self, name: str, given: int | None, stored: int = 0) -> Iterator[Proposal]:
        """At the largest size, and then with the most views, that leave the head time to train."""
        search, share = self._search, LATER_SHARE if stored else MAPS_SHARE
        side = median_side(search.manifest)
        largest = min(
            LARGEST_SIZE[self._hardware], max(SMALLEST_SIZE, SIZE_STEP * round(side / SIZE_STEP))
        )
        for size in [given] if given else range(largest, SMALLEST_SIZE - 1, -SIZE_STEP):
            views = min(MOST_VIEWS, MOST_MAPS // self._images)
            if search.has_budget:
                spare = share * self._spare(self._seconds([CONVNEXT], size)) / MARGIN
                spare -= self._pass([CONVNEXT], size, 0, self._validation * (not stored))
                views = min(
                    views, stored + int(spare / self._pass([CONVNEXT], size, self._images, 0))
                )
            elif self._hardware == "cpu":
                views = min(views, 1)
            if views > stored and search.has_weights(CONVNEXT):
                epochs = max(FEWEST_EPOCHS, math.ceil(STEPS * BATCH / max(self._images, 8 * BATCH)))
                length = {"epochs": epochs, "eval_interval": math.ceil(epochs / 3)}
                train = {"image_size": size, "stored_views": views, "augment": VIEWS} | length
                yield Proposal(name, {"architecture": "patches", "backbone": CONVNEXT}, train)
                return

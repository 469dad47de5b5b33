"""What a sweep varies by default, for the tasks that answer for a whole image. No torch."""

from collections.abc import Mapping
from typing import Any

from tercel_core.spec.spaces import among, image_sizes, trained_by_steps
from tercel_core.spec.sweep import Dimension

ALL_STAGES = 4


def default_space(spec: Mapping[str, Any]) -> dict[str, Dimension]:
    """A head on frozen backbones is fitted in one go, so only what it is fitted to can vary."""
    # Late, as the hub's library would slow every start of the API.
    from tercel_core.backbones.published import CONVNEXT, DINO_SMALL

    network, train = spec["network"], spec["train"]
    if not (train["fit_head_first"] and network["frozen_stages"] >= ALL_STAGES):
        return trained_by_steps(spec)
    images, views = train["head_images"], train.get("stored_views") or 1
    space = image_sizes(spec) | {
        "train.head_images": among(images, 2 * images, 4 * images),
        "train.stored_views": among(1, 2, views),
    }
    if (network["architecture"], network["backbone"]) == ("probe", DINO_SMALL):
        space["network.settings.more_backbones"] = Dimension(choices=[[], [CONVNEXT]])
    return space

"""The segmenters that compete on photographs. docs/candidates.md explains the order."""

from collections.abc import Iterator

from tercel_core.backbones.published import DEFAULT_BACKBONE, DINO_SMALL
from tercel_core.tasks.search import Proposal, Search
from tercel_core.tasks.segmentation.defaults import are_photos
from tercel_core.tasks.segmentation.profile import Profile
from tercel_core.tasks.segmentation.settings import LIGHT_UNET

BACKBONES = {"ResNet-18 U-Net": DEFAULT_BACKBONE, "DINOv2": DINO_SMALL}
BRIEFLY = ", briefly"
# Each gets this share of the budget to show itself. A shorter budget goes to one network.
TRIAL_SHARE, FEWEST_MINUTES = 0.12, 5


def propose(search: Search) -> Proposal | None:
    return search.first_untried(_proposals(search))


def _proposals(search: Search) -> Iterator[Proposal]:
    minutes, manifest = search.spec.train.max_minutes or 0, search.manifest
    if minutes < FEWEST_MINUTES or not are_photos(Profile(manifest.of("train"), manifest.classes)):
        return
    if not search.tried and not all(map(search.has_weights, BACKBONES.values())):
        return
    for name, backbone in BACKBONES.items():
        yield Proposal(name + BRIEFLY, {"backbone": backbone}, seconds=TRIAL_SHARE * 60 * minutes)
    if not (leader := search.leader):  # Both are too slow to serve.
        yield Proposal("light U-Net", {"backbone": LIGHT_UNET})
    elif leader.name.endswith(BRIEFLY):
        yield Proposal(leader.name.removesuffix(BRIEFLY), {"backbone": leader.backbone})

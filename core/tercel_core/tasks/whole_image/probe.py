"""A linear head on several poolings of several layers, of one or more backbones."""

from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from tercel_core.backbones.backbone import MAIN_STAGES, build_backbone, family_of
from tercel_core.spec.base import SpecPart
from tercel_core.spec.training import Backbone as BackboneName
from tercel_core.tasks.normalize import floored
from tercel_core.tasks.whole_image.linear import FEATURE_LENGTH
from tercel_core.tasks.whole_image.network import FeaturePart, LinearHeaded, PooledSettings

# The middle is weighted by a Gaussian whose deviation is this share of each side.
MIDDLE = 0.2
POOLINGS = 3


class Member(nn.Module):
    """One backbone. Its levels are its maps, and then any class tokens."""

    def __init__(self, name: str, size: int, weights: Path | None, blocks: list[int] | None):
        super().__init__()
        self.backbone = build_backbone(name, size, weights, 3, blocks)
        widths = self.backbone.widths
        self._skipped = max(0, len(widths) - MAIN_STAGES) if not blocks else 0
        self._widths = widths[self._skipped :]
        tokens = self._widths * self.backbone.has_class_tokens
        self.pooled_widths = [w for w in self._widths for _ in range(POOLINGS)] + tokens
        self.levels, self.width = len(self._widths + tokens), sum(self.pooled_widths)
        # Where the last map's mean and the last token lie among its features.
        last = POOLINGS * sum(self._widths[:-1])
        self.top = [(last, last + widths[-1])] + [(self.width - w, self.width) for w in tokens[-1:]]

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.backbone.maps_and_tokens(images)[self._skipped :]

    def pool(self, levels: list[Tensor]) -> Tensor:
        """The deviation sees small spots. Photographers put what they mean in the middle."""
        pooled = []
        for level in levels[: len(self._widths)]:
            values = level.float()
            mean = values.mean((2, 3), keepdim=True)
            deviation = ((values - mean).square().mean((2, 3)) + 1e-6).sqrt()
            down, across = (_bell(int(side), values.device) for side in values.shape[2:])
            pooled += [mean.flatten(1), deviation, (values * (down[:, None] * across)).sum((2, 3))]
        return torch.cat(pooled + [t.float().flatten(1) for t in levels[len(self._widths) :]], 1)


class Members(nn.ModuleList):
    def forward(self, images: Tensor) -> list[Tensor]:
        return [level for member in self for level in member(images)]


class ProbeNetwork(LinearHeaded):
    class Settings(SpecPart):
        more_backbones: list[BackboneName] = Field([], max_length=4)

    stays_frozen = True
    mean: Tensor
    scale: Tensor

    def __init__(self, config: PooledSettings, classes: int, weights: Path | None = None) -> None:
        super().__init__(config, classes)
        size, more = config.image_size, self.settings.more_backbones
        members = [Member(config.backbone, size, weights, config.blocks)]
        for name, file in zip(
            more, config.more_weights if weights else [None] * len(more), strict=True
        ):
            members.append(Member(name, size, file, family_of(name).default_blocks(name)))
        self.backbone, self._members = Members(members), members
        width = sum(member.width for member in members)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.full([width], FEATURE_LENGTH / width**0.5))
        self.linear = nn.Linear(width, classes)

    @property
    def has_fixed_size(self) -> bool:
        return any(member.backbone.has_fixed_size for member in self._members)

    @property
    def pooled_widths(self) -> list[int]:
        return [width for member in self._members for width in member.pooled_widths]

    def pool(self, levels: list[Tensor]) -> Tensor:
        starts = accumulate((member.levels for member in self._members), initial=0)
        pairs = zip(self._members, starts, strict=False)
        return torch.cat([m.pool(levels[start : start + m.levels]) for m, start in pairs], 1)

    def head_inputs(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale

    def feature_parts(self) -> list[FeaturePart]:
        return [
            FeaturePart(f"probe {m.backbone.blocks}", m, partial(self._pooled_by, m))
            for m in self._members
        ]

    def embedding(self, features: Tensor) -> Tensor:
        starts = accumulate((member.width for member in self._members), initial=0)
        pairs = zip(self._members, starts, strict=False)
        return torch.cat([features[:, at + a : at + b] for m, at in pairs for a, b in m.top], 1)

    def adopt_statistics(self, features: Tensor) -> None:
        spread, self.mean[:] = torch.std_mean(features, 0, correction=0)
        self.scale[:] = FEATURE_LENGTH / len(spread) ** 0.5 / floored(spread)

    def _pooled_by(self, member: Member, images: Tensor) -> Tensor:
        return member.pool(member(self.normalize(images)))


def _bell(cells: int, device: Any) -> Tensor:
    places = (torch.arange(cells, device=device) + 0.5) / cells - 0.5
    return (-((places / MIDDLE).square()) / 2).softmax(0)

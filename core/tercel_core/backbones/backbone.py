"""Any timm model, as a network that gives feature maps from fine to coarse.

A family that needs other stages, freezing, rates or sizes is a subclass, in `families`.
"""

from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import timm
import torch
from torch import Tensor, nn

from tercel_core.backbones.matching import holds_classifier
from tercel_core.backbones.weights import published_config
from tercel_core.errors import InvalidInput
from tercel_core.plugins import registered

# Levels before the last four count as the stem.
MAIN_STAGES = 4
FEWEST_FOR_BATCH_STATISTICS = 4


class Backbone(nn.Module):
    # The modules of `timm.models` that define the family's networks.
    timm_modules: ClassVar[tuple[str, ...]] = ()
    # AdamW's rate for pretrained weights, and their share of the rate of a large untrained head.
    fine_tuning_rate: ClassVar[float] = 1e-4
    share_of_head_rate: ClassVar[float] = 0.02

    @classmethod
    def includes(cls, name: str) -> bool:
        return timm.models.is_model_in_modules(name, cls.timm_modules)

    @staticmethod
    def native_size(name: str) -> int:
        return int(published_config(name).input_size[-1])

    @classmethod
    def fixed_size(cls, name: str) -> int | None:
        """The native size, if the network cannot take other sizes than it was built for."""
        return cls.native_size(name) if published_config(name).fixed_input_size else None

    @classmethod
    def patch_size(cls, name: str) -> int | None:
        """Of a plain transformer, whose maps all have this stride."""
        return None

    @classmethod
    def default_blocks(cls, name: str) -> list[int] | None:
        return None

    def __init__(
        self,
        name: str,
        size: int,
        weights: Path | None = None,
        channels: int = 3,
        blocks: list[int] | None = None,
    ) -> None:
        super().__init__()
        self._example_shape, self.blocks = (1, channels, size, size), blocks
        self.has_fixed_size = bool(self.fixed_size(name))
        self._frozen: list[nn.Module] = []
        self._channels_last = False
        try:
            self.body = self.create(name, size, weights, channels)
            self._channels_last = str(getattr(self.body, "output_fmt", "")).endswith("NHWC")
            with torch.no_grad():
                self.widths = [level.shape[1] for level in self._example_levels()]
        except MemoryError:
            raise
        except Exception as error:  # Each of timm's families fails in its own way.
            raise InvalidInput(
                "unusable_backbone",
                f"'{name}' cannot be built for {size}-pixel images"
                f"{f' from {weights.name}' if weights else ''} ({str(error)[:300]}). Check the "
                f"weights, or set train.image_size to {self.native_size(name)}.",
            ) from error

    def create(self, name: str, size: int, weights: Path | None, channels: int) -> nn.Module:
        options = timm_options(name, weights, channels)
        if self.has_fixed_size:
            options["img_size"] = size
        try:
            return timm.create_model(name, features_only=True, **options)
        except RuntimeError as error:
            if "features_only" not in str(error):
                raise
            options["num_classes"] = 0
            return timm.create_model(name, **options)

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = self.body(images)
        if isinstance(levels, Tensor):
            return [levels[:, :, None, None]]
        return [level.permute(0, 3, 1, 2) if self._channels_last else level for level in levels]

    @property
    def has_class_tokens(self) -> bool:
        return False

    def maps_and_tokens(self, images: Tensor) -> list[Tensor]:
        """The maps, and then any class tokens as maps of one cell."""
        return self.forward(images)

    def depths_below_top(self) -> dict[nn.Parameter, int]:
        """For a family that has layer-wise rates: how many layers lie above each weight."""
        return {}

    def undecayed(self) -> set[nn.Parameter]:
        """Weights that are not decayed, beside biases and norms."""
        return set()

    def freeze(self, stages: int) -> None:
        if not stages:
            return
        for parameter in self.parameters_up_to(stages):
            parameter.requires_grad_(False)
        owners = ((module, list(module.parameters(recurse=False))) for module in self.modules())
        self._frozen = [m for m, own in owners if own and not any(p.requires_grad for p in own)]

    def parameters_up_to(self, stages: int) -> list[nn.Parameter]:
        """Whatever the first stages' output depends on; autograd knows it for any family."""
        parameters = list(self.parameters())
        level = self._example_levels()[-MAIN_STAGES:][:stages][-1]
        gradients = torch.autograd.grad(level.sum(), parameters, allow_unused=True)
        return [p for p, found in zip(parameters, gradients, strict=True) if found is not None]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:
            module.training = False
        return self

    def _example_levels(self) -> list[Tensor]:
        self.eval()
        return self.forward(torch.zeros(self._example_shape))


def timm_options(name: str, weights: Path | None, channels: int) -> dict[str, Any]:
    options: dict[str, Any] = {"pretrained": weights is not None, "in_chans": channels}
    if not weights:
        return options
    config, overlay = published_config(name), {"file": str(weights), "custom_load": False}
    if not config.num_classes and holds_classifier(weights, config.classifier):
        # timm drops a file's classifier only if its record says that there is one.
        options["num_classes"], overlay["num_classes"] = 0, 1
    return options | {"pretrained_cfg_overlay": overlay}


def family_of(name: str) -> type[Backbone]:
    for module in registered("tercel.backbones", "tercel_core.backbones.families").values():
        family: type[Backbone] = import_module(module).FAMILY
        if family.includes(name):
            return family
    return Backbone


def build_backbone(
    name: str, size: int, weights: Path | None, channels: int = 3, blocks: list[int] | None = None
) -> Backbone:
    return family_of(name)(name, size, weights, channels, blocks)


def hold_batch_statistics(network: nn.Module) -> None:
    """Make batch norms use their stored statistics, as a very small batch gives poor ones."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.training = False

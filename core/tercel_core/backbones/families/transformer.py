"""Plain vision transformers, such as DINOv2, at any input size."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from tercel_core.backbones.backbone import MAIN_STAGES, Backbone, timm_options

LONGEST_SIDE = 2**20


@cache
def _outline(name: str) -> Any:
    """The network without weights."""
    with torch.device("meta"):
        return timm.create_model(name, num_classes=0)


class Transformer(Backbone):
    """`blocks` are counted from 1. Those after the last of them are dropped."""

    timm_modules = ("vision_transformer", "deit")

    @classmethod
    def includes(cls, name: str) -> bool:
        return super().includes(name) and type(_outline(name)) is timm.models.VisionTransformer

    @classmethod
    def fixed_size(cls, name: str) -> int | None:
        return None

    @classmethod
    def patch_size(cls, name: str) -> int:
        return int(_outline(name).patch_embed.patch_size[0])

    @classmethod
    def default_blocks(cls, name: str) -> list[int]:
        depth = len(_outline(name).blocks)
        return sorted({max(1, depth * part // MAIN_STAGES) for part in range(1, MAIN_STAGES + 1)})

    def create(self, name: str, size: int, weights: Path | None, channels: int) -> nn.Module:
        self.has_fixed_size, self._patch = not self.blocks, self.patch_size(name)
        options = timm_options(name, weights, channels)
        if not self.blocks:  # As in the first release: the last three blocks' maps, with no norm.
            body: Any = timm.create_model(name, features_only=True, img_size=size, **options)
            self._taken = list(body.out_indices)
            return body  # type: ignore[no-any-return]
        side, options["num_classes"] = self._patch * self._cells(size), 0
        body = timm.create_model(name, img_size=side, **options)
        self._taken = body.prune_intermediate_layers([block - 1 for block in self.blocks])
        return body  # type: ignore[no-any-return]

    @property
    def _model(self) -> Any:
        return self.body if self.blocks else self.body.model

    def forward(self, images: Tensor) -> list[Tensor]:
        return self._outputs(images)[0]

    @property
    def has_class_tokens(self) -> bool:
        return bool(self._model.has_class_token)

    def maps_and_tokens(self, images: Tensor) -> list[Tensor]:
        maps, tokens = self._outputs(images)
        return maps + tokens

    def depths_below_top(self) -> dict[nn.Parameter, int]:
        blocks = list(self._model.blocks)
        depths = dict.fromkeys(self.parameters(), len(blocks))
        for depth, block in enumerate(reversed(blocks)):
            depths |= dict.fromkeys(block.parameters(), depth)
        return depths | dict.fromkeys(self._model.norm.parameters(), 0)

    def undecayed(self) -> set[nn.Parameter]:
        names = self._model.no_weight_decay() if self.blocks else ()
        return {parameter for name, parameter in self._model.named_parameters() if name in names}

    def parameters_up_to(self, stages: int) -> list[nn.Parameter]:
        if not self.blocks:
            return super().parameters_up_to(stages)
        trained = self.blocks[-1] - self.blocks[-MAIN_STAGES:][:stages][-1]
        return [p for p, depth in self.depths_below_top().items() if depth >= trained]

    def _cells(self, side: Any) -> Any:
        """The nearest whole number of patches. While a graph is traced, `side` is a tensor."""
        if isinstance(side, Tensor):  # OpenVINO's bounds on a free side would overflow.
            side = torch.minimum(side, torch.tensor(LONGEST_SIDE))
        return (side + self._patch // 2) // self._patch

    def _outputs(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """timm's own pass takes one size, or resamples in a way that ONNX's opset lacks."""
        model = self._model
        if self.blocks:  # So that the maps cover the whole image.
            images = resized(images, [self._patch * self._cells(n) for n in images.shape[2:]])
        patches = model.patch_embed.proj(images)
        count, width, rows, columns = patches.shape
        values, extra = model.norm_pre(self._embedded(patches)), model.num_prefix_tokens
        maps, tokens = [], []
        for index, block in enumerate(model.blocks):
            values = block(values)
            if index in self._taken:
                normed = model.norm(values)
                cells = normed[:, extra:].reshape(count, rows, columns, width)
                maps.append(cells.permute(0, 3, 1, 2))
                tokens += [normed[:, 0, :, None, None]] if model.has_class_token else []
        return maps, tokens

    def _embedded(self, patches: Tensor) -> Tensor:
        model = self._model
        values: Tensor = model.patch_embed.norm(patches.flatten(2).transpose(1, 2))
        prefixes = [token for token in (model.cls_token, model.reg_token) if token is not None]
        prefix = torch.cat(prefixes, 1) if prefixes else None
        if model.pos_embed is not None:
            own = 0 if model.no_embed_class else model.num_prefix_tokens
            grid = model.pos_embed[:, own:].reshape(1, *model.patch_embed.grid_size, -1)
            places = resized(grid.permute(0, 3, 1, 2), list(patches.shape[2:]))
            values = values + places.flatten(2).transpose(1, 2)
            prefix = prefix + model.pos_embed[:, :own] if own else prefix
        if prefix is None:
            return values
        return torch.cat([prefix.expand(values.shape[0], -1, -1), values], 1)


def resized(values: Tensor, shape: Sequence[int]) -> Tensor:
    # A traced graph must resize, as it will be given other sizes.
    if not torch.onnx.is_in_onnx_export() and list(values.shape[2:]) == list(shape):
        return values
    return functional.interpolate(values, shape, mode="bilinear")


FAMILY = Transformer

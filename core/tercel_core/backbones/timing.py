"""How long a backbone's pass takes on this machine."""

import time
from functools import cache

import timm
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from tercel_core.backbones.backbone import family_of

# A pass is timed at the nearest of these sides, and scaled by its count of operations. Attention
# is slower for each operation than the rest, so a small image says little about a large one.
TIMED_SIDES, TIMED_PIXELS = (168, 448), {"cpu": 4 * 168**2, "cuda": 64 * 168**2}
TIMED_RUNS = 3


def seconds_per_image(
    backbone: str, height: int, width: int, device: torch.device, mixed: torch.dtype | None = None
) -> float:
    """In fp32, or in mixed precision with the type `mixed`."""
    side = min(TIMED_SIDES, key=lambda side: abs(side - (height * width) ** 0.5))
    each = _seconds_per_operation(backbone, side, device, mixed)
    return _operations(backbone, height, width) * each


def _outline(backbone: str) -> nn.Module:
    is_plain = family_of(backbone).patch_size(backbone)
    options = {"img_size": TIMED_SIDES[0], "dynamic_img_size": True, "dynamic_img_pad": True}
    with torch.device("meta"):
        return timm.create_model(backbone, num_classes=0, **(options if is_plain else {})).eval()  # type: ignore[arg-type]


@cache
def _operations(backbone: str, height: int, width: int) -> int:
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        _outline(backbone)(torch.empty(1, 3, height, width, device="meta"))
    return int(counter.get_total_flops())


@cache
@torch.no_grad()
def _seconds_per_operation(
    backbone: str, side: int, device: torch.device, mixed: torch.dtype | None
) -> float:
    network = _outline(backbone).to_empty(device=device)
    for value in network.state_dict().values():
        value.fill_(0.001)
    count, times = max(1, TIMED_PIXELS.get(device.type, 0) // side**2), []
    images = torch.ones(count, side, side, 3, device=device).permute(0, 3, 1, 2)
    for _ in range(TIMED_RUNS):
        began = time.perf_counter()
        with torch.autocast(device.type, mixed, enabled=bool(mixed)):
            network(images).cpu()
        times.append(time.perf_counter() - began)
    return min(times) / count / _operations(backbone, side, side)

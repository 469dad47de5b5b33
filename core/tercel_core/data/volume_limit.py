"""The size past which a volume is refused."""

import math
from collections.abc import Iterable

from tercel_core.errors import InvalidInput, TooLarge

MAX_VOXELS = 512 * 512 * 1024


def require_bearable(shape: Iterable[int], when: str = "") -> None:
    sides = [int(side) for side in shape]
    if not sides or min(sides) < 1:
        raise unreadable("it is empty")
    if math.prod(sides) > MAX_VOXELS:
        raise TooLarge(
            "volume_too_large",
            f"it has {' x '.join(map(str, sides))} voxels{when}, over the limit of "
            f"{MAX_VOXELS:,}; crop it, or check its spacing",
        )


def unreadable(reason: object) -> InvalidInput:
    return InvalidInput(
        "unreadable_volume", f"it could not be read as a volume ({reason!s:.200}); export it again"
    )

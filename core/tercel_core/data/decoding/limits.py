"""The sizes past which an image or a volume is refused."""

import math
from collections.abc import Iterable

from tercel_core.errors import InvalidInput, TooLarge

MAX_PIXELS = 100_000_000
MAX_VOXELS = 512 * 512 * 1024
# An image at the limit may have this many bands, and a smaller one more.
USUAL_BANDS = 4


def require_few_pixels(pixels: int, values: int = 0) -> None:
    if pixels > MAX_PIXELS or values > USUAL_BANDS * MAX_PIXELS:
        raise too_many_pixels()


def too_many_pixels() -> TooLarge:
    return TooLarge("image_too_large", f"it has over {MAX_PIXELS:,} pixels; reduce or tile it")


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


def unreadable(reason: object, remedy: str = "export it again") -> InvalidInput:
    return InvalidInput(
        "unreadable_volume", f"it could not be read as a volume ({reason!s:.200}); {remedy}"
    )

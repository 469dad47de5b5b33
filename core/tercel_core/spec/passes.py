"""How a batch is split into passes, to fit in memory."""

import math

from tercel_core.spec.results import Notice

MOST_PASSES = 4096


def twice_the_passes(passes: int, batch_size: int, devices: int) -> int | None:
    """None where each pass is as small as it can be."""
    most = min(MOST_PASSES, batch_size // devices)
    return min(2 * passes, most) if passes < most else None


def passes_notice(passes: int, batch_size: int, devices: int) -> Notice:
    return Notice(
        code="micro_batch_halved",
        detail=f"Memory ran out, so each batch of {batch_size} is now taken in {passes} passes of "
        f"up to {math.ceil(batch_size / devices / passes)}. Set train.accumulation to {passes} to "
        "start that way.",
    )

"""Going on with less at a time when memory runs out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
SIGNS = ("can't allocate memory", "out of memory", "std::bad_alloc", "ALLOC_FAILED")
# The share of a GPU's free memory that a data set may take.
DATA_SHARE = 0.25


def is_out_of_memory(error: BaseException) -> bool:
    """Only the GPU's allocator raises a type of its own. Other errors are known by their text."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in SIGNS)


def in_halves_if_needed(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> list[Result]:
    try:
        return work(items)
    except Exception as error:
        if len(items) == 1 or not is_out_of_memory(error):
            raise
    # Retry outside the handler, whose traceback keeps the failed pass's tensors alive.
    half = len(items) // 2
    return in_halves_if_needed(work, items[:half]) + in_halves_if_needed(work, items[half:])


def room_for_data(device: torch.device) -> int:
    """The bytes that a data set may take on the device. A CPU reads the cache in place."""
    return int(DATA_SHARE * torch.cuda.mem_get_info(device)[0]) if device.type == "cuda" else 0

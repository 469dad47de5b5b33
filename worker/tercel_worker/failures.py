"""Turns whatever ended a run into an error that a user can act on."""

import errno

import torch

from tercel_core.errors import TercelError
from tercel_core.spec.results import Notice


def explain(error: Exception) -> Notice:
    if isinstance(error, TercelError):
        return Notice(code=error.code, detail=error.detail)
    if _is_out_of_memory(error):
        return Notice(
            code="out_of_memory",
            detail="Memory ran out. Raise train.accumulation, or lower train.batch_size or "
            "train.image_size.",
        )
    if _is_disk_full(error):
        return Notice(
            code="disk_full",
            detail="The disk is full. Free some space, then resume the job; its checkpoints are "
            "whole.",
        )
    return Notice(
        code="internal_error",
        detail=f"{type(error).__name__}: {error!s:.500}. The job's log has the traceback.",
    )


def _is_out_of_memory(error: Exception) -> bool:
    kinds = (MemoryError, torch.OutOfMemoryError)
    return isinstance(error, kinds) or "can't allocate memory" in str(error)


def _is_disk_full(error: BaseException | None) -> bool:
    """torch.save raises an error of its own on top of the system's."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and _is_disk_full(error.__context__)

"""Turns whatever ended a run into an error that a user can act on."""

import errno

from tercel_core.engine.memory import is_out_of_memory
from tercel_core.errors import TercelError
from tercel_core.secrecy import without_secrets
from tercel_core.spec.results import Notice


def explain(error: Exception) -> Notice:
    if isinstance(error, TercelError):
        return Notice(code=error.code, detail=without_secrets(error.detail))
    if is_out_of_memory(error):
        return Notice(
            code="out_of_memory",
            detail="Memory ran out, and smaller passes did not help. Lower train.image_size, "
            "train.patch_size or train.batch_size, or choose a smaller backbone.",
        )
    if _is_disk_full(error):
        return Notice(
            code="disk_full",
            detail="The disk is full. Free some space, then resume the job; its checkpoints are "
            "whole.",
        )
    return Notice(
        code="internal_error",
        detail=f"{type(error).__name__}: {without_secrets(str(error)):.500}. The job's log has "
        "the traceback.",
    )


def _is_disk_full(error: BaseException | None) -> bool:
    """torch.save raises an error of its own on top of the system's."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and _is_disk_full(error.__context__)

"""The command's exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    SUCCEEDED = 0
    # The job failed, or the service refused the request.
    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    CANCELLED = 4
    # Only where `retrain --require-promotion` asks for it.
    NOT_PROMOTED = 5
    DETACHED = 130

"""What the API and its inference process send each other, as pickles behind a length."""

import pickle
import struct
from dataclasses import dataclass, field
from pathlib import Path

from tercel_core.spec.monitoring import Observation
from tercel_core.spec.results import Notice
from tercel_core.spec.serving import Mode

LENGTH = struct.Struct("!Q")
Files = list[tuple[str, bytes]]


@dataclass(frozen=True)
class Wanted:
    """A model and its options. Requests for which these are equal can share a batch."""

    bundle: Path
    mode: Mode = "exact"
    min_score: float | None = None
    # Several of its files may be one scan, so they cannot be mixed with another request's.
    joins_files: bool = False
    # So many of its first answers get a preview, which also keeps it out of a shared batch.
    previews: int = 0
    is_observed: bool = True


@dataclass(frozen=True)
class Answers:
    runtime: str
    # Each answer as JSON, which the API passes on unread, and its error if it is one.
    items: list[tuple[str, Notice | None]]
    # By position, for those that are no errors.
    observations: dict[int, Observation] = field(default_factory=dict)


def framed(message: object) -> list[bytes]:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return [LENGTH.pack(len(content)), content]

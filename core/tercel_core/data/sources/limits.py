"""How much an archive or a parquet file may unpack to, and under which names."""

import re
from pathlib import Path

from tercel_core.data.walk import is_litter
from tercel_core.errors import InvalidInput, TooLarge

MOST_FILES = 1_000_000
DEEPEST_PATH = 64
# Images hardly compress, so whatever passes both of these is a bomb or a mistake.
LARGEST_RATIO = 100
ALWAYS_ALLOWED_BYTES = 2**28
# What a file costs a disk however empty it is.
BLOCK_BYTES = 4096


class Allowance:
    def __init__(self, packed_bytes: int, limit_bytes: int) -> None:
        self._packed, self._limit = packed_bytes, limit_bytes
        self._bytes = self._files = 0

    def spend(self, size: int, files: int = 1) -> None:
        self._bytes += max(size, files * BLOCK_BYTES)
        self._files += files
        self.require(self._bytes, self._files)

    def require(self, size: int, files: int) -> None:
        if files > MOST_FILES:
            cause = f"holds over {MOST_FILES:,} files. Unpack it in a data root and give its path"
        elif size > self._limit:
            cause = (
                f"unpacks to over {self._limit / 2**30:g} GB. Raise TERCEL_MAX_DATASET_GB, or "
                "unpack it in a data root and give its path"
            )
        elif size > max(ALWAYS_ALLOWED_BYTES, LARGEST_RATIO * self._packed):
            cause = (
                f"unpacks to over {LARGEST_RATIO} times its size. If that is right, pack it "
                "without compression"
            )
        else:
            return
        raise TooLarge("archive_too_large", f"The data set {cause}.")


def place_for(name: str, folder: Path) -> Path | None:
    """Where a member of this name goes. None for litter, and for the folder itself."""
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    if re.match(r"[/\\]|[A-Za-z]:[/\\]", name) or ".." in parts:
        raise unsafe(name, "leads out of the data set")
    if len(parts) > DEEPEST_PATH or "\0" in name:
        raise unsafe(name, "has a name that cannot be a file's")
    return None if not parts or any(map(is_litter, parts)) else folder.joinpath(*parts)


def unsafe(name: str, why: str) -> InvalidInput:
    return InvalidInput(
        "unsafe_archive",
        f"{name[:200]!r} {why}. Pack the data set again, with plain files under relative names.",
    )

"""What a stored data set has gained since it was posted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tercel_core.spec.dataset import DatasetSpec, Split


@dataclass(frozen=True)
class Addition:
    """Images, classes or both, which one revision brought."""

    revision: int
    classes: Sequence[str] = ()
    source: DatasetSpec | None = None
    # Whether the source's `id` names an upload, and not another data set.
    is_upload: bool = False
    # The class of all its images.
    label: str | None = None
    # The class list that another data set was posted with.
    source_classes: list[str] | None = None


@dataclass(frozen=True)
class Growth:
    additions: Sequence[Addition] = ()
    # Served images by name. They have no labels, so every revision has them.
    captured: Mapping[str, Path] = field(default_factory=dict)
    # By digest, the splits that were settled as samples got their first label.
    splits: Mapping[str, Split] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.additions or self.captured or self.splits)

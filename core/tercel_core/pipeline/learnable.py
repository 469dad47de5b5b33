"""Refuses a training split from which only a constant answer could be learnt."""

from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.errors import InvalidInput, listing
from tercel_core.tasks.base import AnyTask


def require_learnable(manifest: Manifest[Any], task: AnyTask) -> None:
    """After the split and the corrections, as either can take a class out of training."""
    counts = task.count_classes(manifest, manifest.of("train"))
    present = [name for name in manifest.classes if counts[name]]
    if len(present) < task.fewest_classes:
        absent = [name for name in manifest.classes if name not in present]
        held = f"only '{present[0]}'" if present else "no class"
        raise InvalidInput(
            "too_few_classes",
            f"The training split holds {held}, so a model would give every image the same answer. "
            f"It lacks {listing(absent) or 'a second class'}: add training samples of those, or "
            "take the split folders away so that every class is spread over the splits.",
        )

"""Classification's own choices for what a spec leaves open."""

import torch

from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest
from tercel_core.tasks.classification.schema import ClassSpec
from tercel_core.tasks.whole_image import defaults

# No mistake among so many bounds the error rate at about 1.5%.
FEWEST_TO_TRUST_A_PERFECT_SCORE = 200


def resolve(
    spec: ClassSpec, manifest: Manifest[str], device: torch.device, context: Workspace
) -> ClassSpec:
    resolved = defaults.resolve(spec, manifest, device, context)
    good_enough = _good_enough(spec, manifest) if resolved.train.fit_head_first else None
    train = resolved.train.with_defaults(label_smoothing=0.0, good_enough=good_enough)
    return resolved.replace(train=train)


def _good_enough(spec: ClassSpec, manifest: Manifest[str]) -> float | None:
    """A perfect score, if it means much and the spec asks for nothing that takes longer."""
    train = spec.train
    is_free = not (train.epochs or train.max_minutes or train.patience or "loss" in spec.require)
    counts_mistakes = train.monitor in ("accuracy", "macro_f1")
    is_trusted = counts_mistakes and len(manifest.of("val")) >= FEWEST_TO_TRUST_A_PERFECT_SCORE
    return 1.0 if is_free and is_trusted else None

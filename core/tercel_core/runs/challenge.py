"""Decides whether a new model may replace the champion."""

import json
from pathlib import Path

from tercel_core.context import RunContext
from tercel_core.errors import TercelError
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.scoring import score
from tercel_core.runs.fit import Trained
from tercel_core.spec.metrics import merit
from tercel_core.spec.results import Promotion


def challenge(
    trained: Trained, champion: Path, champion_samples: Path, context: RunContext
) -> Promotion:
    """Score both on the new validation samples, less those that the champion was trained on."""
    manifest, monitor = trained.manifest, trained.best.metric
    rows = map(json.loads, champion_samples.read_text().splitlines())
    seen = {row["digest"] for row in rows if row["split"] == "train"}
    validation = manifest.of("val")
    samples = [sample for sample in validation if sample.digest not in seen] or validation
    try:
        rival = load_bundle(champion, context.device).model
        if rival.task != trained.spec.task:
            return Promotion(promoted=False, detail=f"The champion is a {rival.task} model.")
        old = score(rival, manifest, samples, context).scores()[monitor]
    except TercelError as error:
        return Promotion(promoted=False, detail=f"The champion could not be scored: {error}")
    new = trained.val[monitor]
    if len(samples) < len(validation):
        model = load_bundle(trained.bundle, context.device).model
        new = score(model, manifest, samples, context).scores()[monitor]
    return Promotion(
        promoted=merit(monitor, new) >= merit(monitor, old),
        detail=f"On {len(samples)} validation samples its {monitor} is {_shown(new)}, and the "
        f"champion's {_shown(old)}.",
    )


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"

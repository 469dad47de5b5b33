"""How a network's output becomes a value in the target's unit."""

from typing import Any

import numpy as np

from tercel_core.tasks.whole_image.network import PooledSettings

# A target with so few values, each of them common, is a scale of grades.
MOST_LEVELS, SAMPLES_PER_LEVEL = 12, 5


class ValueSettings(PooledSettings):
    # The network gives the target less `mean`, over `spread`.
    mean: float
    spread: float
    levels: list[float] = []  # noqa: RUF012
    # Validation chooses it: how far each value is drawn to its nearest level, from 0 to 1.
    rounding: float = 0.0

    def values(self, outputs: np.ndarray, rounding: float | None = None) -> np.ndarray:
        values = self.mean + self.spread * outputs
        if not self.levels:
            return np.asarray(values)
        nearest = np.take(self.levels, np.abs(np.subtract.outer(values, self.levels)).argmin(-1))
        share = self.rounding if rounding is None else rounding
        return np.asarray(
            share * nearest + (1 - share) * values.clip(self.levels[0], self.levels[-1])
        )


def statistics_of(targets: list[float]) -> dict[str, Any]:
    levels = sorted(set(targets))
    are_grades = len(levels) <= min(MOST_LEVELS, len(targets) / SAMPLES_PER_LEVEL)
    return {"mean": np.mean(targets), "spread": np.std(targets), "levels": levels * are_grades}

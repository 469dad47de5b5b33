"""The learning rate, as a function of how much of the run is done."""

import math
from dataclasses import dataclass

from tercel_core.spec.training import ScheduleName

POLYNOMIAL_POWER = 0.9
ONE_CYCLE_START = 1 / 25
# A validation that takes this share of a budget is repeated only after so many times its length.
COSTLY_VALIDATION, REST_AFTER_VALIDATION = 0.02, 20


def rate_factor(name: ScheduleName, fraction: float, warmup: float, final: float) -> float:
    """The share of the peak rate that applies at this fraction of the run."""
    if fraction < warmup:
        risen = fraction / warmup
        if name == "one_cycle":
            return 1 - (1 - ONE_CYCLE_START) * _half_cosine(risen)
        return max(risen, 0.01)
    done = (fraction - warmup) / (1 - warmup)
    if name == "constant":
        return 1.0
    height = (1 - done) ** POLYNOMIAL_POWER if name == "polynomial" else _half_cosine(done)
    return float(final + (1 - final) * height)


def _half_cosine(fraction: float) -> float:
    return (1 + math.cos(math.pi * fraction)) / 2


def affords_validation(max_minutes: float | None, last_took: float, seconds_since: float) -> bool:
    is_cheap = not max_minutes or last_took < COSTLY_VALIDATION * 60 * max_minutes
    return is_cheap or seconds_since >= REST_AFTER_VALIDATION * last_took


@dataclass
class SchedulePosition:
    """The run's position in its schedule, which ends with its steps or its time, if sooner."""

    most_steps: int
    step: int = 0
    fraction: float = 0.0

    @property
    def finished(self) -> bool:
        return self.fraction >= 1

    def advance(self, seconds_taken: float, seconds_left: float | None) -> None:
        """Count a step, and advance by the larger of its shares of the steps and time left."""
        share = 1 / (self.most_steps - self.step)
        if seconds_left is not None:
            out_of_time = seconds_left < seconds_taken / 2 or seconds_left <= 0
            share = 1 if out_of_time else max(share, seconds_taken / (seconds_taken + seconds_left))
        self.step += 1
        self.fraction = 1.0 if share >= 1 else self.fraction + (1 - self.fraction) * share

    def expected_steps(self) -> int:
        if not self.step:
            return self.most_steps
        return min(self.most_steps, max(self.step, round(self.step / self.fraction)))

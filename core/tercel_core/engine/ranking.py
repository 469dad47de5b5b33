"""Which checkpoint is the best so far, and how long ago it came."""

import math

from pydantic import BaseModel

from tercel_core.spec.events import Improved
from tercel_core.spec.metrics import merit
from tercel_core.spec.results import Scores


def rank(scores: Scores, monitor: str) -> tuple[float, float]:
    """A key by which the better scores sort higher: the monitored metric, then the loss."""
    return merit(monitor, scores.get(monitor)), merit("loss", scores.get("loss"))


def beats(scores: Scores, rival: Scores, monitor: str) -> bool:
    """Between two networks. A lead within one standard error is chance, so the loss decides."""
    (ours, our_loss), (theirs, their_loss) = rank(scores, monitor), rank(rival, monitor)
    count, share = scores.get("samples"), (ours + theirs) / 2
    has_error = count and 0 <= share <= 1 and math.isfinite(our_loss + their_loss)
    if has_error and abs(ours - theirs) <= math.sqrt(share * (1 - share) / scores["samples"]):
        return our_loss > their_loss
    return (ours, our_loss) > (theirs, their_loss)


class Standing(BaseModel):
    """Where a network stands among a job's candidates. By default it is the only one."""

    first_step: int = 0
    first_epoch: int = 0
    # The part of the job's progress that it covers.
    fractions: tuple[float, float] = (0.0, 1.0)
    # In seconds of the job's running time.
    deadline: float | None = None
    # The best of the earlier candidates' scores, and what closing will cost if that one stays.
    rival: Scores | None = None
    rival_closing_seconds: float = 0.0
    is_too_slow: bool = False

    def is_led_by(self, scores: Scores, monitor: str) -> bool:
        return not self.is_too_slow and (not self.rival or beats(scores, self.rival, monitor))


class Ranking(BaseModel):
    monitor: str
    leader: Improved | None = None
    # Whether the leader is also the job's best. A candidate that has taken the lead keeps it.
    leads_job: bool = True
    validations_since_gain: int = 0

    def is_gain(self, scores: Scores) -> bool:
        if self.leader is None:
            return True
        return rank(scores, self.monitor) > rank(self.leader.scores, self.monitor)

    def has_stalled(self, patience: int | None, good_enough: float | None) -> bool:
        if self.leader and good_enough is not None:
            best = rank(self.leader.scores, self.monitor)[0]
            patience = 1 if best >= merit(self.monitor, good_enough) else patience
        return patience is not None and self.validations_since_gain >= patience

"""Which checkpoint is the best so far, and how long ago it came."""

from pydantic import BaseModel

from tercel_core.spec.events import Improved
from tercel_core.spec.metrics import merit
from tercel_core.spec.results import Scores


def rank(scores: Scores, monitor: str) -> tuple[float, float]:
    """A key by which the better scores sort higher: the monitored metric, then the loss."""
    return merit(monitor, scores.get(monitor)), merit("loss", scores.get("loss"))


class Ranking(BaseModel):
    monitor: str
    leader: Improved | None = None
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

"""Finds faulty parts among the good training images, which would hide every fault like theirs."""

from functools import partial
from itertools import takewhile

import numpy as np
from scipy import stats

from tercel_core.engine.precision import exact_inference
from tercel_core.spec.review import LabelIssue
from tercel_core.tasks.analyser import MOST_DRAWN_SUSPECTS, Analyser, AnalysisInput
from tercel_core.tasks.anomaly.drawing import draw_heat
from tercel_core.tasks.anomaly.heat import score_of
from tercel_core.tasks.anomaly.model import AnomalyModel
from tercel_core.tasks.anomaly.scorer import ANOMALOUS
from tercel_core.tasks.anomaly.workload import MemoryWorkload, owner_number
from tercel_core.tasks.scorer import Suspect

# Some good images pass the threshold by design, so a suspect must also lie so many deviations out.
DEVIATIONS = 3.5


class MemoryAnalyser(Analyser):
    def __init__(self, workload: MemoryWorkload) -> None:
        self._workload = workload

    def suspects(self, given: AnalysisInput, of_training: bool) -> tuple[list[Suspect], int]:
        """Each image is held against the patches of all the others."""
        model, workload = given.model, self._workload
        assert isinstance(model, AnomalyModel)
        with exact_inference(model.device):
            maps = [
                model.network.memory(workload.features(s), owner_number(s)).cpu().numpy()
                for s in takewhile(lambda _: given.has_time(), workload.samples)
            ]
        scores = np.array([score_of(distances) for distances in maps])
        if not (maps and np.isfinite(scores).all()):
            return [], 0
        usual = np.median(scores) + DEVIATIONS * stats.median_abs_deviation(scores, scale="normal")
        limit, found = max(usual, model.config.threshold), []
        for at in np.argsort(-scores)[: min((scores > limit).sum(), MOST_DRAWN_SUSPECTS)]:
            sample = workload.samples[at]
            issue = LabelIssue(
                sample=sample.name,
                split=sample.split,
                kind="seems_faulty",
                given=sample.target.kind,
                suggested=ANOMALOUS,
                score=1 - 0.5 * (limit / scores[at]) ** 4,
            )
            found.append(Suspect(issue, partial(draw_heat, sample, maps[at], model.config)))
        return found, len(maps)

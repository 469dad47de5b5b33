"""What a task adds to a review: which labels it doubts, and why the model went wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.scorer import AnyScorer, Draw, Outcome, Suspect

MOST_DRAWN_SUSPECTS = 1000
SAMPLES_AT_A_TIME = 8


@dataclass(frozen=True)
class Explanation:
    heat_map: Draw | None = None
    # Training samples, each with its similarity and its picture.
    nearest: Sequence[tuple[Sample[Any], float, Draw]] = ()


@dataclass(frozen=True)
class AnalysisInput:
    """A finished model, with its scorer of the held-out samples."""

    model: AnyModel
    manifest: Manifest[Any]
    scorer: AnyScorer
    score: Callable[[list[Sample[Any]]], AnyScorer]
    has_time: Callable[[], bool]


class Analyser:
    """By default, a label is suspect where the trained model's own output disputes it."""

    @property
    def strength(self) -> float:
        """Of a job's candidates, the review takes the strongest analyser, or else the winner's."""
        return 0

    def passes(self, manifest: Manifest[Any]) -> float:
        """What checking every label costs, as a number of the model's predictions."""
        return len(manifest.of("train"))

    def suspects(self, given: AnalysisInput, of_training: bool) -> tuple[list[Suspect], int]:
        """The most suspect first, and how many samples there was time to check."""
        held_out = given.scorer
        found, checked = held_out.suspects(held_out), sum(1 for _ in held_out.outcomes())
        samples = sorted(given.manifest.of("train") * of_training, key=lambda s: s.digest)
        for start in range(0, len(samples), SAMPLES_AT_A_TIME):
            if not given.has_time():
                break
            part = samples[start : start + SAMPLES_AT_A_TIME]
            found += held_out.suspects(self.scored(given, part))
            checked += len(part)
            if sum(bool(suspect.draw) for suspect in found) > 1.1 * MOST_DRAWN_SUSPECTS:
                found = _ranked(found)
        return _ranked(found), checked

    def scored(self, given: AnalysisInput, samples: list[Sample[Any]]) -> AnyScorer:
        return given.score(samples)

    def explain(self, model: AnyModel, mistakes: list[Outcome]) -> list[Explanation]:
        return [Explanation()] * len(mistakes)


def _ranked(suspects: list[Suspect]) -> list[Suspect]:
    """A `draw` function may hold pixels in memory, so only the top suspects keep theirs."""
    ranked = sorted(suspects, key=lambda suspect: -suspect.issue.score)
    undrawn = (Suspect(suspect.issue, None) for suspect in ranked[MOST_DRAWN_SUSPECTS:])
    return [*ranked[:MOST_DRAWN_SUSPECTS], *undrawn]

"""What a task adds to a review: which labels it doubts, and why the model went wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from PIL import Image

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.results import BadCase
from tercel_core.spec.review import LabelIssue

if TYPE_CHECKING:
    from tercel_core.tasks.base import AnyModel, Scorer

Draw = Callable[[], Image.Image]
MOST_DRAWN_SUSPECTS = 1000
SAMPLES_AT_A_TIME = 8


@dataclass(frozen=True)
class Outcome:
    """One sample's result. It is drawn only if it is shown, which most never are."""

    sample: Sample[Any]
    case: BadCase
    # From 0 to 1.
    quality: float
    draw: Draw | None


@dataclass(frozen=True)
class Suspect:
    issue: LabelIssue
    draw: Draw | None


@dataclass(frozen=True)
class Explanation:
    heat_map: Draw | None = None
    # Training samples, each with its similarity and its picture.
    nearest: Sequence[tuple[Sample[Any], float, Draw]] = ()


@dataclass(frozen=True)
class AnalysisInput:
    """A finished model, with its scorer of the held-out samples."""

    model: "AnyModel"
    manifest: Manifest[Any]
    scorer: "Scorer[Any, Any, Any]"
    score: Callable[[list[Sample[Any]]], "Scorer[Any, Any, Any]"]
    has_time: Callable[[], bool]


class Analyser:
    """This one holds the model's own outputs against the labels."""

    def passes(self, manifest: Manifest[Any]) -> float:
        """How many of the model's predictions it is worth to check every label."""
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
            found += held_out.suspects(given.score(part))
            checked += len(part)
            if sum(bool(suspect.draw) for suspect in found) > 1.1 * MOST_DRAWN_SUSPECTS:
                found = _ranked(found)
        return _ranked(found), checked

    def explain(self, model: "AnyModel", mistakes: list[Outcome]) -> list[Explanation]:
        return [Explanation()] * len(mistakes)


def _ranked(suspects: list[Suspect]) -> list[Suspect]:
    """A drawing may hold pixels, so only the first keep theirs."""
    ranked = sorted(suspects, key=lambda suspect: -suspect.issue.score)
    undrawn = (replace(suspect, draw=None) for suspect in ranked[MOST_DRAWN_SUSPECTS:])
    return [*ranked[:MOST_DRAWN_SUSPECTS], *undrawn]

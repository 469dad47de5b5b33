"""What a task's scorer does with a model's outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, Generic, Self, TypeVar

from PIL import Image

from tercel_core.data.manifest import Sample, Target
from tercel_core.spec.layers import Layers
from tercel_core.spec.results import MOST_BAD_CASES, BadCase, Notice, Scores
from tercel_core.spec.review import LabelIssue
from tercel_core.spec.serving import Results

Input = TypeVar("Input")
Output = TypeVar("Output")
Draw = Callable[[], Image.Image]
MakeLayers = Callable[[], Layers]
# Of all the layers in one review.
LAYERS_BYTES = 48 * 2**20


@dataclass(frozen=True)
class Outcome:
    """One sample's result. It is drawn only if it is shown, which most never are."""

    sample: Sample[Any]
    case: BadCase
    # From 0 to 1.
    quality: float
    draw: Draw | None
    layers: MakeLayers | None = None


@dataclass(frozen=True)
class Suspect:
    issue: LabelIssue
    draw: Draw | None
    layers: MakeLayers | None = None


class Scorer(ABC, Generic[Target, Input, Output]):
    """Compares outputs with targets. Classes are matched by name."""

    # The words for a mean of qualities, and how many outcomes a review draws.
    measure: ClassVar[str]
    most_pictures: ClassVar[int]

    def expect_review(self) -> None:
        """Keep what `most_pictures` drawings need, and not just the worst few's."""

    def expect_label_check(self) -> None:
        """Keep what the layers of its suspects need."""

    @abstractmethod
    def add(self, sample: Sample[Target], given: Input, output: Output) -> None: ...

    @abstractmethod
    def absorb(self, other: Self) -> None:
        """Count the samples that another scorer was given, after these. Scorers are pickled."""

    def calibrate(self) -> None:
        """Fit the model's temperature or thresholds to these validation samples."""

    @abstractmethod
    def scores(self) -> Scores: ...

    @abstractmethod
    def outcomes(self) -> Iterator[Outcome]:
        """Every sample's: the mistakes, the worst first, and then the others."""

    def worst(self) -> list[Outcome]:
        first = islice(self.outcomes(), MOST_BAD_CASES)
        return [outcome for outcome in first if outcome.case.kind != "correct"]

    def suspects(self, among: Self) -> list[Suspect]:
        """The labels in `among` that the model disputes. This scorer's samples set limits."""
        return []

    @abstractmethod
    def results(self) -> Results: ...

    def warnings(self, is_validation: bool) -> list[Notice]:
        """What a user should know that the scores do not show."""
        return []


AnyScorer = Scorer[Any, Any, Any]

"""Keeps every result of a finished model, with its weak slices, suspect labels and pictures."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile, zip_longest
from typing import Any

import numpy as np

from tercel_core.analysis.review_file import ReviewFile, as_jpeg
from tercel_core.analysis.slices import weak_slices
from tercel_core.analysis.traits import Traits
from tercel_core.context import Reporter
from tercel_core.data.labelled import label_words
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import TercelError
from tercel_core.hardware import cpu_count
from tercel_core.inference.scoring import score
from tercel_core.parallel import map_ahead
from tercel_core.pipeline.budget import LABELS_SHARE
from tercel_core.pipeline.corrections import is_decided
from tercel_core.spec.events import Reviewed
from tercel_core.spec.layers import Layers
from tercel_core.spec.results import MOST_BAD_CASES, Neighbour, Phase
from tercel_core.spec.review import REVIEW_FILE, ReviewSummary
from tercel_core.tasks.analyser import MOST_DRAWN_SUSPECTS, Analyser, AnalysisInput
from tercel_core.tasks.model import AnyModel, Watcher
from tercel_core.tasks.scorer import LAYERS_BYTES, AnyScorer, Draw, MakeLayers, Outcome, Suspect

MOST_EXPLAINED, EXPLAINED_AT_A_TIME = 200, 20
# So many of each pair of truth and prediction are drawn before the rest, the worst first.
OF_EACH_PAIR = 12
MOST_LAYERED = 200


@dataclass(frozen=True)
class ScoredSamples:
    """Scored samples, with what each looks like."""

    scorer: AnyScorer
    traits: dict[str, Traits]


@dataclass
class Pictures:
    """Draws each picture once, into the review."""

    file: ReviewFile
    context: Reporter
    urls: dict[Hashable, str] = field(default_factory=dict)

    def draw(self, wanted: dict[Hashable, Draw], has_time: Callable[[], bool]) -> None:
        due = [key for key in wanted if key not in self.urls]
        keys = takewhile(lambda _: has_time(), due)
        drawn = map_ahead(lambda key: (key, _jpeg_of(wanted[key])), keys, cpu_count())
        for key, jpeg in self.context.track("reviewing", drawn, len(due)):
            if jpeg:
                self.urls[key] = self.file.add_picture(jpeg)

    def add_layers(
        self, wanted: dict[str, MakeLayers], has_time: Callable[[], bool]
    ) -> dict[str, str]:
        """Each sample's address, for as many as there is time and room for."""
        urls: dict[str, str] = {}
        room = LAYERS_BYTES
        # The first are kept whatever the time, as their pictures are.
        due = takewhile(lambda at: at[0] < MOST_BAD_CASES or has_time(), enumerate(wanted))
        made = map_ahead(lambda at: (at[1], _layers_of(wanted[at[1]])), due, cpu_count())
        for name, layers in self.context.track("reviewing", made, len(wanted)):
            if layers:
                if (room := room - layers.size_in_bytes()) < 0:
                    break
                urls[name] = self.file.add_layers(layers)
        return urls


def score_for_review(
    model: AnyModel,
    manifest: Manifest[Any],
    samples: list[Sample[Any]],
    context: Reporter,
    phase: Phase = "scoring",
    also: Sequence[Watcher] = (),
) -> ScoredSamples:
    traits: dict[str, Traits] = {}

    def note(sample: Sample[Any], given: Any) -> None:
        traits[sample.name] = {"pixels": math.prod(sample.shape)} | model.traits(sample, given)

    scorer = score(model, manifest, samples, context, phase, watch=note, also=also)
    return ScoredSamples(scorer, traits)


def review(
    model: AnyModel,
    manifest: Manifest[Any],
    scored: ScoredSamples,
    analyser: Analyser,
    context: Reporter,
    of_training: bool,
    seconds: float = math.inf,
) -> None:
    began = time.monotonic()

    def within(share: float) -> Callable[[], bool]:
        return lambda: time.monotonic() - began < share * seconds

    score_more = partial(score, model, manifest, context=context, phase="reviewing")
    context.report("reviewing")
    given = AnalysisInput(model, manifest, scored.scorer, score_more, within(LABELS_SHARE))
    with ReviewFile.create(context.output / REVIEW_FILE) as file:
        event = _write(Pictures(file, context), given, scored, analyser, of_training, within(1))
    context.emit(event)


def _write(
    pictures: Pictures,
    given: AnalysisInput,
    scored: ScoredSamples,
    analyser: Analyser,
    of_training: bool,
    has_time: Callable[[], bool],
) -> Reviewed:
    scorer, manifest = scored.scorer, given.manifest
    outcomes = list(scorer.outcomes())
    mistakes = [outcome for outcome in outcomes if outcome.case.kind != "correct"]
    suspects, checked = analyser.suspects(given, of_training)
    suspects = [s for s in suspects if not is_decided(s.issue, manifest)]

    pictures.draw(_pictures_of(mistakes[:MOST_BAD_CASES]), lambda: True)
    explained = _explain(pictures, given.model, analyser, mistakes[:MOST_BAD_CASES])
    # A suspect without its picture cannot be judged, so the first are drawn whatever the time.
    drawings: list[tuple[Hashable, Draw]] = [(n, s.draw) for n, s in enumerate(suspects) if s.draw]
    pictures.draw(dict(drawings[: 2 * MOST_BAD_CASES]), lambda: True)
    pictures.draw(dict(drawings[:MOST_DRAWN_SUSPECTS]), has_time)
    pictures.draw(_pictures_of(_by_interest(outcomes)[: scorer.most_pictures]), has_time)
    for start in range(MOST_BAD_CASES, min(len(mistakes), MOST_EXPLAINED), EXPLAINED_AT_A_TIME):
        if has_time():
            part = mistakes[start : start + EXPLAINED_AT_A_TIME]
            explained |= _explain(pictures, given.model, analyser, part)
    layered = pictures.add_layers(_layers_wanted(outcomes, suspects), has_time)

    def urls(key: Hashable, sample: str) -> dict[str, Any]:
        return {"image_url": pictures.urls.get(key), "layers_url": layered.get(sample)}

    cases = [
        case.model_copy(update=urls(case.sample, case.sample) | explained.get(case.sample, {}))
        for case in (outcome.case for outcome in outcomes)
    ]
    issues = (s.issue.model_copy(update=urls(n, s.issue.sample)) for n, s in enumerate(suspects))
    pictures.file.add_cases(cases)
    pictures.file.add_suspects(issues)
    names, qualities = [case.sample for case in cases], np.array([o.quality for o in outcomes])
    traits = [scored.traits[name] for name in names]
    slices = weak_slices(names, traits, qualities, scorer.measure, manifest.classes)
    for weak, positions in slices:
        pictures.file.add_slice(weak.name, positions)
    summary = ReviewSummary(
        samples=len(cases),
        mistakes=len(mistakes),
        label_issues=len(suspects),
        labels_checked=checked,
        weak_slices=[weak for weak, _ in slices],
    )
    return Reviewed(review=summary, bad_cases=cases[: min(len(mistakes), MOST_BAD_CASES)])


def _explain(
    pictures: Pictures, model: AnyModel, analyser: Analyser, mistakes: list[Outcome]
) -> dict[str, dict[str, Any]]:
    """The fields that each mistake's case gains."""
    pairs = list(zip(mistakes, analyser.explain(model, mistakes) if mistakes else [], strict=True))
    wanted: dict[Hashable, Draw] = {}
    for mistake, why in pairs:
        wanted |= {("heat", mistake.sample.name): why.heat_map} if why.heat_map else {}
        wanted |= {("near", sample.name): draw for sample, _, draw in why.nearest}
    pictures.draw(wanted, lambda: True)
    return {
        mistake.sample.name: {
            "heat_map_url": pictures.urls.get(("heat", mistake.sample.name)),
            "nearest": [
                Neighbour(
                    sample=sample.name,
                    label=label_words(sample.target),
                    similarity=similarity,
                    image_url=pictures.urls.get(("near", sample.name)),
                )
                for sample, similarity, _ in why.nearest
            ]
            or None,
        }
        for mistake, why in pairs
    }


def _by_interest(outcomes: list[Outcome]) -> list[Outcome]:
    seen: Counter[tuple[str, str]] = Counter()

    def is_more_of_the_same(outcome: Outcome) -> bool:
        seen[pair := (outcome.case.truth, outcome.case.prediction)] += 1
        return seen[pair] > OF_EACH_PAIR

    return sorted(outcomes, key=is_more_of_the_same)


def _pictures_of(outcomes: list[Outcome]) -> dict[Hashable, Draw]:
    return {outcome.sample.name: outcome.draw for outcome in outcomes if outcome.draw}


def _layers_wanted(outcomes: list[Outcome], suspects: list[Suspect]) -> dict[str, MakeLayers]:
    """The worst results and the most suspect labels, in turn."""
    results = [(o.sample.name, o.layers) for o in outcomes if o.layers]
    doubted = [(s.issue.sample, s.layers) for s in suspects if s.layers]
    in_turn = [each for both in zip_longest(results, doubted) for each in both if each]
    return dict(in_turn[:MOST_LAYERED])


def _layers_of(make: MakeLayers) -> Layers | None:
    try:
        return make()
    except TercelError:  # The file has gone since it was scored.
        return None


def _jpeg_of(draw: Draw) -> bytes | None:
    try:
        return as_jpeg(draw())
    except TercelError:  # The file has gone since it was scored.
        return None

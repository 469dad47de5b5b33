"""Orders a data set's unlabelled images by what a label is worth, and says why of each."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tercel_core.analysis.answers import Answer
from tercel_core.analysis.corrected_samples import correct
from tercel_core.analysis.corrections import SampleState
from tercel_core.analysis.quick_head import QuickHead, fit_head
from tercel_core.analysis.sample_file import Entry, SampleFile, Unlabelled
from tercel_core.analysis.selection import Normaliser, select
from tercel_core.analysis.vector_file import VectorFile
from tercel_core.runs.queue_suggestions import Suggester
from tercel_core.spec.dataset import SplitSpec
from tercel_core.spec.labelling import QUEUE_LENGTH, QueuedImage, RankedImage, Ranking, Why
from tercel_core.spec.results import Notice
from tercel_core.tasks.whole_image.embedding import COLOURS

# These bound a ranking's time and memory. Each revision draws other candidates.
MOST_CANDIDATES, MOST_LABELLED = 3000, 4000
WITH_SIMILAR, SIMILAR = 200, 11
# A model answers for the first images at once, and for more of them while there is time.
ALWAYS_PREDICTED, MOST_PREDICTED, PREDICTING_SECONDS = 12, 100, 3.0
# The head suggests in a model's place once it has this many times the model's labels.
OUTDATED = 1.25
DOUBTFUL = 0.4
HELD_OUT = {"val": "validation", "test": "the test"}
WITHOUT_WEIGHTS = Notice(
    code="weights_unavailable",
    detail="No pretrained weights could be had, so the queue tells images apart by colour alone. "
    "Run `tercel weights fetch`, and check the data set again.",
)


Row = TypeVar("Row", Unlabelled, Entry, RankedImage)


class Captured(NamedTuple):
    reason: str
    doubt: float


class Choice(NamedTuple):
    row: Unlabelled
    why: Why
    reason: str


@dataclass(frozen=True)
class Pool:
    """The images that wait for a label, without near twins, by the split that they are kept for."""

    waiting: dict[str, list[Unlabelled]]
    twins: list[Unlabelled]
    labelled: Counter[str]

    @classmethod
    def of(cls, rows: list[Unlabelled], states: Mapping[str, SampleState[Any]]) -> "Pool":
        pool = cls({"train": [], "val": [], "test": []}, [], Counter())
        first, covered, undecided = min((row.number for row in rows), default=0), set(), []
        for row in rows:
            state = states.get(row.digest)
            if state and state.split:
                pool.labelled[state.split] += 1
                covered.add(row.twins)
            elif not (state and state.is_excluded):
                undecided.append(row)
        for row in undecided:
            is_twin = row.twins < first or row.twins in covered
            (pool.twins if is_twin else pool.waiting[row.reserved_for]).append(row)
            covered.add(row.twins)
        return pool


class Ranker:
    def __init__(
        self,
        index: SampleFile,
        features: Path | None,
        states: Mapping[str, SampleState[Any]],
        captured: Mapping[str, Captured],
        revision: int,
    ) -> None:
        """`states` and `captured` are by digest."""
        self._index, self._file, self._captured = index, VectorFile(features), captured
        self._revision, self._pool = revision, Pool.of(index.unlabelled(), states)
        training = self._pool.waiting["train"]
        self._embedded = self._with_vectors(training)
        start = revision * MOST_CANDIDATES % max(1, len(self._embedded))
        self._candidates = (self._embedded[start:] + self._embedded[:start])[:MOST_CANDIDATES]
        labelled, digests = self._labelled(states)
        raw = self._file.vectors([*digests, *(row.digest for row in self._candidates)])
        self._normalised = Normaliser(raw)
        self._known, self._vectors = np.split(self._normalised(raw), [len(digests)])
        self._head: QuickHead | None = fit_head(self._known, labelled, index.report().classes)

    def rank(self, split: SplitSpec, suggester: Suggester | None) -> Ranking:
        if suggester and not (self._head and len(self._known) > OUTDATED * suggester.trained_on):
            items, suggested_by = self._by_model(split, suggester), suggester.name
        else:
            items, suggested_by = self._by_head(split), "head" * bool(self._head)
        self._add_similar(items[:WITH_SIMILAR])
        held_out = self._pool.waiting["val"] + self._pool.waiting["test"]
        return Ranking(
            revision=self._revision,
            items=items,
            with_features=len(self._embedded) + len(self._with_vectors(held_out)),
            near_twins=len(self._pool.twins),
            suggested_by=suggested_by or None,
            warnings=[WITHOUT_WEIGHTS] * (self._file.maker == COLOURS),
        )

    def _by_head(self, split: SplitSpec) -> list[RankedImage]:
        head = self._head
        items = self._items(split, head.doubts(head.outputs(self._vectors)) if head else None)
        if head and (known := self._with_vectors(items)):
            outputs = head.outputs(self._vectors_of(known))
            for item, output in zip(known, outputs, strict=True):
                image = {"filename": item.sample, "width": item.width, "height": item.height}
                _suggest(item, image | head.answer(output))
        return items

    def _by_model(self, split: SplitSpec, suggester: Suggester) -> list[RankedImage]:
        """It cannot answer for every candidate. The others count as doubtful as the average."""

        def ranked() -> list[RankedImage]:
            known = {d: each.doubt for d, each in self._captured.items()} | suggester.doubts
            known |= {d: 1.0 for d, each in self._captured.items() if each.reason == "unfamiliar"}
            doubts = np.array([known.get(row.digest, np.nan) for row in self._candidates])
            return self._items(split, doubts if np.isfinite(doubts).any() else None)

        suggester.predict(ranked()[:MOST_PREDICTED], ALWAYS_PREDICTED, PREDICTING_SECONDS)
        suggester.predict((items := ranked())[:MOST_PREDICTED], ALWAYS_PREDICTED, 0)
        for item in items[:MOST_PREDICTED]:
            _suggest(item, suggester.answer(item))
        return items

    def _items(self, split: SplitSpec, doubts: np.ndarray | None) -> list[RankedImage]:
        choices = islice(self._interleaved(self._chosen(doubts), split), QUEUE_LENGTH)
        return [
            RankedImage(**dict(self._image(c.row)), why=c.why, reason=c.reason) for c in choices
        ]

    def _chosen(self, doubts: np.ndarray | None) -> Iterator[Choice]:
        unlike = " that are unlike those with a label" * bool(len(self._known))
        scale = len(self._embedded) / max(1, len(self._candidates))
        for position, covers in select(self._vectors, self._known, doubts):
            row, others = self._candidates[position], round((covers - 1) * scale)
            stands_for = f"It stands for {others + 1:,} images{unlike}."
            reason = stands_for if others > 0 else "No other image is much like it."
            capture = self._captured.get(row.digest)
            if capture and capture.reason == "unfamiliar":
                yield Choice(row, "captured", f"The served model found it unfamiliar. {reason}")
            elif doubts is not None and doubts[position] >= DOUBTFUL:
                yield Choice(row, "doubtful", reason)
            else:
                yield Choice(row, "diverse", reason)
        embedded = {row.digest for row in self._embedded}
        for row in (row for row in self._pool.waiting["train"] if row.digest not in embedded):
            yield Choice(row, "unranked", "It is drawn at random, as it has no features yet.")

    def _interleaved(self, chosen: Iterator[Choice], split: SplitSpec) -> Iterator[Choice]:
        """Each held-out split gets its share of the labels, in an order that no model has set."""
        counts, shares = self._pool.labelled.copy(), {"val": split.val, "test": split.test}
        streams = {side: deque(self._pool.waiting[side]) for side in shares}
        choice = next(chosen, None)
        while choice or any(streams.values()):
            owed = {s: shares[s] * (counts.total() + 1) - counts[s] for s in shares if streams[s]}
            side = max(owed, key=owed.__getitem__, default="")
            if choice and owed.get(side, 0) < 0.5:
                yield choice
                choice, side = next(chosen, None), "train"
            else:
                reason = f"It is drawn at random for {HELD_OUT[side]}, so that the score is fair."
                yield Choice(streams[side].popleft(), "random", reason)
            counts[side] += 1

    def _labelled(self, states: Mapping[str, SampleState[Any]]) -> tuple[list[Any], list[str]]:
        """Training samples alone, with their digests. Held-out labels must steer nothing."""
        entries = [
            entry
            for entry in self._index.entries()
            if not ((state := states.get(entry.digest)) and state.is_excluded)
            and (entry.split == "train" or (state and state.split == "train"))
        ]
        entries = sorted(self._with_vectors(entries), key=lambda e: e.digest)[:MOST_LABELLED]
        samples, report = (
            [self._index.sample(entry.number) for entry in entries],
            self._index.report(),
        )
        for entry, sample in zip(entries, samples, strict=True):
            # Only a whole image's label is of use here, and others can be slow to apply.
            if (state := states.get(entry.digest)) and not (state.boxes or _has_parts(state)):
                correct(sample, state, report)
        return samples, [entry.digest for entry in entries]

    def _add_similar(self, items: list[RankedImage]) -> None:
        """From the images for training alone, since choosing by looks would bias a score."""
        twins = [row for row in self._pool.twins if row.reserved_for == "train"]
        twins = self._with_vectors(twins)[:MOST_CANDIDATES]
        rows, vectors = self._candidates + twins, np.r_[self._vectors, self._vectors_of(twins)]
        known = self._with_vectors(items)
        for item, likeness in zip(known, self._vectors_of(known) @ vectors.T, strict=True):
            nearest = (rows[at] for at in np.argsort(-likeness)[: SIMILAR + 1])
            item.similar = [self._image(row) for row in nearest if row.digest != item.digest][
                :SIMILAR
            ]

    def _with_vectors(self, rows: Sequence[Row]) -> list[Row]:
        has = self._file.has([row.digest for row in rows])
        return [row for row, is_known in zip(rows, has, strict=True) if is_known]

    def _vectors_of(self, rows: Sequence[Row]) -> np.ndarray:
        return self._normalised(self._file.vectors([row.digest for row in rows]))

    def _image(self, row: Unlabelled) -> QueuedImage:
        sample = self._index.sample(row.number)
        size = {"width": sample.width or 0, "height": sample.height or 0}
        return QueuedImage(sample=sample.sample, number=row.number, digest=row.digest, **size)


def _has_parts(state: SampleState[Any]) -> bool:
    return bool(state.annotated and any(map(state.annotated.annotation.get, ("boxes", "regions"))))


def _suggest(item: RankedImage, answer: Answer | None) -> None:
    item.suggested = answer
    if item.why == "doubtful":
        top = (answer or {}).get("top", [])[:2]
        odds = ", ".join(f"{each['score']:.0%} {each['label']}" for each in top)
        item.reason = f"The suggestion is in doubt{odds and f': {odds}'}. {item.reason}"

"""Folds a log of corrections into one state for each sample. Training, the API and CSV use it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Generic, Protocol, TypeVar

from tercel_core.spec.review import BOX_ACTIONS, TAG_ACTIONS

# Reviews round a box's corners, so a box that comes back from one is only this close.
BOX_TOLERANCE_PIXELS = 0.5


class Logged(Protocol):
    """A `Correction`, or its row in the database, whose columns mypy sees as `Mapped`."""

    @property
    def sample(self) -> Any: ...
    @property
    def digest(self) -> Any: ...
    @property
    def action(self) -> Any: ...
    @property
    def label(self) -> Any: ...
    @property
    def box(self) -> Any: ...
    @property
    def rle(self) -> Any: ...
    @property
    def value(self) -> Any: ...


Entry = TypeVar("Entry", bound=Logged)


@dataclass
class SampleState(Generic[Entry]):
    """The latest decision about the whole sample, and the latest about each box and tag."""

    verdict: Entry | None = None
    boxes: list[Entry] = field(default_factory=list)
    tags: dict[str, Entry] = field(default_factory=dict)
    log: list[Entry] = field(default_factory=list)

    @property
    def is_excluded(self) -> bool:
        return self.verdict is not None and self.verdict.action == "exclude"

    @property
    def label(self) -> str | None:
        """The class that replaces the one in the files."""
        return self.verdict.label if self.verdict else None

    @property
    def value(self) -> float | None:
        return self.verdict.value if self.verdict else None

    @property
    def in_force(self) -> list[Entry]:
        return [*filter(None, [self.verdict]), *self.boxes, *self.tags.values()]

    def repeated_by(self, correction: Logged) -> Entry | None:
        """The decision in force that already says what this one does."""
        return next((held for held in self.in_force if say_the_same(held, correction)), None)

    def is_open_to(self, suggestion: Logged) -> bool:
        """Whether nothing is decided about the sample, or about the suggested box or tag."""
        if suggestion.label in self.tags:
            return False
        return not self.verdict and not any(_share_a_box(suggestion, held) for held in self.boxes)

    def apply(self, correction: Entry) -> None:
        self.log.append(correction)
        if self.repeated_by(correction):
            return
        if correction.action in BOX_ACTIONS:
            self.boxes = [held for held in self.boxes if not _reverses(correction, held)]
            self.boxes.append(correction)
        elif correction.action in TAG_ACTIONS:
            self.tags[correction.label] = correction
        else:
            self.verdict = correction


@dataclass(frozen=True)
class Folded(Generic[Entry]):
    states: dict[str, SampleState[Entry]]
    # Corrections whose file or class has changed or gone.
    stale: list[Entry]


class SampleIndex:
    """The samples and classes that corrections are laid over."""

    def __init__(self, digests: Mapping[str, str], classes: Collection[str]) -> None:
        self.digests, self.classes = digests, dict.fromkeys(classes)
        self._names: dict[str, list[str]] = defaultdict(list)
        for name, digest in digests.items():
            self._names[digest].append(name)

    def locate(self, correction: Logged) -> str | None:
        """A correction follows its file when that is renamed, but not when it is changed."""
        if self.digests.get(correction.sample) == correction.digest:
            return str(correction.sample)
        alike = self._names.get(correction.digest, [])
        return alike[0] if len(alike) == 1 else None


def fold(corrections: Iterable[Entry], index: SampleIndex) -> Folded[Entry]:
    """`corrections` are those that hold in a revision, the oldest first."""
    folded = Folded[Entry]({}, [])
    for correction in corrections:
        name = index.locate(correction)
        if name is None or not (correction.label is None or correction.label in index.classes):
            folded.stale.append(correction)
        else:
            folded.states.setdefault(name, SampleState()).apply(correction)
    return folded


def say_the_same(one: Logged, other: Logged) -> bool:
    said = attrgetter("action", "label", "box", "value")
    return bool(said(one) == said(other))


def is_same_box(one: Sequence[float], other: Sequence[float]) -> bool:
    return all(abs(a - b) <= BOX_TOLERANCE_PIXELS for a, b in zip(one, other, strict=True))


def _share_a_box(one: Logged, other: Logged) -> bool:
    return bool(one.box) and one.label == other.label and is_same_box(one.box, other.box)


def _reverses(later: Logged, earlier: Logged) -> bool:
    return later.action != earlier.action and _share_a_box(later, earlier)

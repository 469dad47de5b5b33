"""Folds a log of corrections into one state for each sample. Training, the API and CSV use it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Generic, Protocol, TypeVar

from tercel_core.spec.annotations import Annotation
from tercel_core.spec.review import BOX_ACTIONS, TAG_ACTIONS, Decision

# Reviews round a box's corners, so a box that comes back from one is only this close.
BOX_TOLERANCE_PIXELS = 0.5
NO_LABEL = ("exclude", "reject_box", "remove_tag")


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
    @property
    def annotation(self) -> Any: ...
    @property
    def origin(self) -> Any: ...
    @property
    def split(self) -> Any: ...


Entry = TypeVar("Entry", bound=Logged)


@dataclass
class SampleState(Generic[Entry]):
    """The latest decision about the whole sample, its annotation, and later boxes and tags."""

    verdict: Entry | None = None
    annotated: Entry | None = None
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
    def annotation(self) -> Annotation | None:
        return Annotation.model_validate(self.annotated.annotation) if self.annotated else None

    @property
    def in_force(self) -> list[Entry]:
        return [*filter(None, [self.verdict, self.annotated]), *self.boxes, *self.tags.values()]

    @property
    def labelling(self) -> list[Entry]:
        """The decisions in force that would each give a sample its first label."""
        return [c for c in self.in_force if c.action not in NO_LABEL and not self.is_excluded]

    @property
    def split(self) -> str | None:
        """Of a sample that came without a label, and has one now."""
        return next((c.split for c in self.labelling if c.split), None)

    @property
    def origin(self) -> str | None:
        """A label is a person's own if any part of it is."""
        origins = [c.origin for c in self.in_force if c.origin]
        return "drawn" if "drawn" in origins else next(iter(origins), None)

    @property
    def classes(self) -> list[str]:
        """Those that the decisions give, each as often as they do."""
        named = [c.label for c in self.labelling if c.label]
        return named + (annotation.classes if (annotation := self.annotation) else [])

    def repeated_by(self, correction: Logged) -> Entry | None:
        """The decision in force that already says what this one does."""
        if correction.action == "annotate" and (self.boxes or self.tags):
            return None
        return next((held for held in self.in_force if say_the_same(held, correction)), None)

    def is_open_to(self, suggestion: Logged) -> bool:
        """Whether nothing is decided about the sample, or about the suggested box or tag."""
        if suggestion.label in self.tags:
            return False
        is_settled = self.verdict or self.annotated
        return not is_settled and not any(_share_a_box(suggestion, held) for held in self.boxes)

    def apply(self, correction: Entry) -> None:
        self.log.append(correction)
        if self.repeated_by(correction):
            return
        if correction.action in BOX_ACTIONS:
            self.boxes = [held for held in self.boxes if not _reverses(correction, held)]
            self.boxes.append(correction)
        elif correction.action in TAG_ACTIONS:
            self.tags[correction.label] = correction
        elif correction.action == "annotate":
            self.annotated, self.boxes, self.tags = correction, [], {}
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
        if name is None or not all(each in index.classes for each in classes_in(correction)):
            folded.stale.append(correction)
        else:
            folded.states.setdefault(name, SampleState()).apply(correction)
    return folded


def classes_in(decision: Logged | Decision) -> list[str]:
    if decision.annotation is not None:
        return Annotation.model_validate(decision.annotation).classes
    return [] if decision.label is None else [decision.label]


def say_the_same(one: Logged, other: Logged) -> bool:
    said = attrgetter("action", "label", "box", "value", "annotation")
    return bool(said(one) == said(other))


def is_same_box(one: Sequence[float], other: Sequence[float]) -> bool:
    return all(abs(a - b) <= BOX_TOLERANCE_PIXELS for a, b in zip(one, other, strict=True))


def _share_a_box(one: Logged, other: Logged) -> bool:
    return bool(one.box) and one.label == other.label and is_same_box(one.box, other.box)


def _reverses(later: Logged, earlier: Logged) -> bool:
    return later.action != earlier.action and _share_a_box(later, earlier)

"""Sets of samples that seem to come from one photo, video or patient."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from tercel_core.data.manifest import Sample
from tercel_core.data.readers.masks.dicom_series import FEWEST_PATIENTS
from tercel_core.data.related.names import class_of, related_by_name
from tercel_core.data.related.twins import twin_pairs

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Tie:
    """Unlike a group it is a guess, so it moves no remembered sample and may be given up."""

    reason: str
    samples: list[Sample[Any]]


def find_ties(samples: list[Sample[Any]]) -> list[Tie]:
    found = related_by_name(samples) | {"looks": _look_alike(samples)}
    found["patient"] += _of_one_patient(samples)
    ties = (Tie(reason, related) for reason, sets in found.items() for related in sets)
    # Identical files and the members of a group stay together anyway.
    return [tie for tie in ties if _vary(tie, "digest") and _vary(tie, "group")]


def leaders_of(links: Iterable[tuple[Key, Key]]) -> dict[Key, Key]:
    """For each key in a link, one key that stands for all that links lead to from it."""
    above: dict[Key, Key] = {}

    def leader(key: Key) -> Key:
        while (higher := above.setdefault(key, key)) != key:
            above[key] = above[higher]
            key = higher
        return key

    for first, second in links:
        above[leader(first)] = leader(second)
    return {key: leader(key) for key in above}


def _of_one_patient(samples: list[Sample[Any]]) -> list[list[Sample[Any]]]:
    members = defaultdict(list)
    for sample in (sample for sample in samples if sample.patient):
        members[sample.patient].append(sample)
    return list(members.values()) if len(members) >= FEWEST_PATIENTS else []


def _look_alike(samples: list[Sample[Any]]) -> list[list[Sample[Any]]]:
    """Within a class: across classes, a small difference is what is to be learnt."""
    if not (pictures := [sample for sample in samples if sample.thumbnail]):
        return []
    pairs = twin_pairs([sample.thumbnail for sample in pictures]).tolist()
    members = defaultdict(list)
    for position, leader in sorted(leaders_of(pairs).items()):
        members[leader, class_of(pictures[position])].append(pictures[position])
    return list(members.values())


def _vary(tie: Tie, field: str) -> bool:
    first = getattr(tie.samples[0], field)
    return first is None or any(getattr(sample, field) != first for sample in tie.samples)

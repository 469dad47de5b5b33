"""Sums up a manifest, and writes it down for those who cannot read the data set's files."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tercel_core.analysis.sample_file import Affected, Entry, SampleFile, Unlabelled
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.related.ties import leaders_of
from tercel_core.data.related.twins import twin_pairs
from tercel_core.spec.dataset import SPLITS, UNLABELLED
from tercel_core.spec.report import Report, Sizes
from tercel_core.spec.results import Finding
from tercel_core.tasks.base import AnyTask


def report_on(
    manifest: Manifest[Any], task: AnyTask, added_classes: list[str] | None = None
) -> Report:
    # Stored as (slices,) rows, columns; an image's one slice says nothing.
    shapes = [s.shape[s.shape[:-2] == (1,) :][::-1] for s in everything_in(manifest)]
    distinct = len(set(shapes))
    shapes = sorted(shapes, key=lambda shape: (math.prod(shape), shape)) or [(0, 0)]
    sizes = Sizes(
        smallest=list(shapes[0]),
        median=list(shapes[len(shapes) // 2]),
        largest=list(shapes[-1]),
        distinct=distinct,
    )
    waiting = len(manifest.unlabelled)
    counts = {split: task.count_classes(manifest, manifest.of(split)) for split in SPLITS}
    return Report(
        task=task.name,
        format=manifest.format,
        classes=manifest.classes,
        class_values=task.class_values(manifest),
        splits=manifest.counts() | ({UNLABELLED: waiting} if waiting or not distinct else {}),
        class_counts={s: {name: counts[s][name] for name in manifest.classes} for s in SPLITS},
        sizes=sizes,
        findings=[Finding(**dict(finding)) for finding in manifest.findings],
        added_classes=added_classes or [],
    )


def everything_in(manifest: Manifest[Any]) -> list[Sample[Any]]:
    """In the order in which the index numbers them."""
    return [*manifest.samples, *manifest.unlabelled]


def write_index(
    path: Path,
    manifest: Manifest[Any],
    task: AnyTask,
    with_samples: bool = True,
    added_classes: list[str] | None = None,
) -> Report:
    # A finding names samples, or else what they have: a label's file, a group or a class.
    holders: dict[str | None, list[int]] = defaultdict(list)
    samples = everything_in(manifest)
    numbers = {sample.name: number for number, sample in enumerate(samples, 1)}
    named = {name for finding in manifest.findings for name, _ in finding.reasons()}

    def described() -> Iterator[tuple[Entry, dict[str, Any]]]:
        for number, s in enumerate(samples, 1):
            is_labelled = number <= len(manifest.samples)
            fields = task.describe(s, manifest) if is_labelled else {"classes": []}
            fields |= zip(("width", "height"), reversed(s.shape), strict=False)
            fields |= {"added_in": s.added_in} if s.added_in else {}
            label_file = task.label_file(s) if is_labelled else None
            for name in named.intersection((label_file, s.group, *fields["classes"])):
                holders[name].append(number)
            split = s.split if is_labelled else UNLABELLED
            yield Entry(number, s.name, split, s.digest, s.target_digest), fields

    with SampleFile.create(path, report := report_on(manifest, task, added_classes)) as index:
        if with_samples:
            index.add_samples(described())
            index.add_unlabelled(_unlabelled(samples, len(manifest.samples)))
        for finding in manifest.findings:
            names = dict.fromkeys(name for name, _ in finding.reasons())
            own = {name: samples[numbers[name] - 1] for name in names if name in numbers}
            flagged = [
                n for name in names for n in ([numbers[name]] if name in own else holders[name])
            ]
            index.add_finding(finding.code, _affected(finding, own), flagged)
    return report


def _unlabelled(samples: list[Sample[Any]], labelled: int) -> Iterator[Unlabelled]:
    """A twin of a labelled image has that one's number as its `twins`."""
    if labelled == len(samples):
        return
    numbers = [number for number, sample in enumerate(samples, 1) if sample.thumbnail]
    pairs = twin_pairs([samples[number - 1].thumbnail for number in numbers]).tolist()
    leaders = leaders_of((numbers[first], numbers[second]) for first, second in pairs)
    firsts = {leaders[number]: number for number in sorted(leaders, reverse=True)}
    for number, sample in enumerate(samples[labelled:], labelled + 1):
        twins = firsts[leaders[number]] if number in leaders else number
        yield Unlabelled(number, sample.digest, str(sample.split), twins)


def _affected(finding: Finding, samples: dict[str, Sample[Any]]) -> Iterator[Affected]:
    """A file's copies follow it, and each names one in another split or class."""
    copies: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, reason in finding.reasons():
        copies[samples[name].digest if name in samples else name].append((name, reason))
    near = finding.duplicates()
    for alike in copies.values():
        if len(alike) == 1:
            yield *alike[0], near.get(alike[0][0])
            continue
        places = {name: (samples[name].split, samples[name].stratum) for name, _ in alike}
        by_place = {place: name for name, place in reversed(places.items())}
        for name, reason in alike:
            twin = next((n for place, n in by_place.items() if place != places[name]), None)
            yield name, reason, near.get(name, twin)

"""Sums up a manifest, and writes it down for those who cannot read the data set's files."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tercel_core.analysis.sample_file import Affected, Entry, SampleFile
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.dataset import SPLITS
from tercel_core.spec.report import Report, Sizes
from tercel_core.spec.results import Finding
from tercel_core.tasks.base import AnyTask


def report_on(manifest: Manifest[Any], task: AnyTask) -> Report:
    # Stored as (slices,) rows, columns; an image's one slice says nothing.
    shapes = [sample.shape[sample.shape[:-2] == (1,) :][::-1] for sample in manifest.samples]
    shapes.sort(key=lambda shape: (math.prod(shape), shape))
    sizes = Sizes(
        smallest=list(shapes[0]),
        median=list(shapes[len(shapes) // 2]),
        largest=list(shapes[-1]),
        distinct=len(set(shapes)),
    )
    counts = {split: task.count_classes(manifest, manifest.of(split)) for split in SPLITS}
    return Report(
        task=task.name,
        format=manifest.format,
        classes=manifest.classes,
        class_values=task.class_values(manifest),
        splits=manifest.counts(),
        class_counts={s: {name: counts[s][name] for name in manifest.classes} for s in SPLITS},
        sizes=sizes,
        findings=[Finding(**dict(finding)) for finding in manifest.findings],
    )


def write_index(
    path: Path, manifest: Manifest[Any], task: AnyTask, with_samples: bool = True
) -> Report:
    # A finding names samples, or else what they have: a label's file, a group or a class.
    holders: dict[str | None, list[int]] = defaultdict(list)
    numbers = {sample.name: number for number, sample in enumerate(manifest.samples, 1)}
    named = {name for finding in manifest.findings for name, _ in finding.reasons()}

    def described() -> Iterator[tuple[Entry, dict[str, Any]]]:
        for number, s in enumerate(manifest.samples, 1):
            fields = task.describe(s, manifest)
            fields |= zip(("width", "height"), reversed(s.shape), strict=False)
            for name in named.intersection((task.label_file(s), s.group, *fields["classes"])):
                holders[name].append(number)
            yield Entry(number, s.name, s.split, s.digest, s.target_digest), fields

    with SampleFile.create(path, report := report_on(manifest, task)) as index:
        index.add_samples(described() if with_samples else ())
        for finding in manifest.findings:
            names = dict.fromkeys(name for name, _ in finding.reasons())
            own = {name: manifest.samples[numbers[name] - 1] for name in names if name in numbers}
            flagged = [
                n for name in names for n in ([numbers[name]] if name in own else holders[name])
            ]
            index.add_finding(finding.code, _affected(finding, own), flagged)
    return report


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

"""Finds the files of the samples that a check listed, and notices if they have changed since."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from tercel_core.analysis.sample_file import SampleFile
from tercel_core.context import RunContext
from tercel_core.data.labelled import Decoded
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.stamps import Memo, Stamp, stamp_of
from tercel_core.errors import Conflict, InvalidInput, listing
from tercel_core.pipeline.indexing import everything_in, write_index
from tercel_core.pipeline.read import read_as_resolved
from tercel_core.spec.dataset import CAPTURED, Split
from tercel_core.spec.growth import Growth
from tercel_core.spec.job import JobSpec
from tercel_core.spec.report import Report
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.registry import task_named

# Samples are remembered in blocks, so that one picture does not wait for all to be loaded.
BLOCK = 2048
Block = dict[int, tuple[Sample[Any], Stamp | None]]


class CheckedFiles:
    """`key` tells this check from every other."""

    def __init__(
        self,
        spec: JobSpec,
        index: Path,
        key: str,
        context: RunContext,
        growth: Callable[[], Growth] = Growth,
    ) -> None:
        self._spec, self.index, self._key, self.context = spec, index, key, context
        self._growth = growth
        with SampleFile.open(index) as opened:
            self._report = opened.report()
        self.task = task_named(self._report.task)

    def whole(self, revision: int | None = None) -> Manifest[Any]:
        """Captured images come and go, so only other files must be as they were."""
        manifest, found, changed = self._read()
        if names := [name for name in changed.values() if not name.startswith(f"{CAPTURED}/")]:
            raise _changed(names)
        kept = [s for s in found.values() if revision is None or s.added_in <= revision]
        pool = tuple(sample for sample in kept if sample.target is None)
        return replace(manifest, samples=[s for s in kept if s.target is not None], unlabelled=pool)

    def present(self) -> tuple[Manifest[Any], dict[int, Sample[Any]]]:
        """The manifest without its samples, and by number all that are as they were."""
        manifest, found, _ = self._read()
        self._remember(empty := _emptied(manifest), found)
        return empty, found

    def decode(self, sample: Sample[Any], manifest: Manifest[Any], at_least: int | None) -> Decoded:
        if sample.target is None:
            return Decoded.of_picture(sample.path, manifest.intensity, at_least)
        return self.task.decode(sample, manifest, at_least)

    def some(self, numbers: list[int]) -> tuple[Manifest[Any], dict[int, Sample[Any]]]:
        """The manifest without its samples, and those asked for. Only the first must be there."""
        empty, known = None, Block()
        for block in {number // BLOCK for number in numbers}:
            empty, part = self._memo(block).read() or (empty, {})
            known |= part
        found = {n: known[n][0] for n in numbers if n in known and self._is_as_it_was(*known[n])}
        if empty and numbers[0] in found:
            return empty, found
        manifest, found, changed = self._read()
        self._remember(empty := _emptied(manifest), found)
        if numbers[0] in changed:
            raise _changed([changed[numbers[0]]])
        return empty, {number: found[number] for number in numbers if number in found}

    def _read(self) -> tuple[Manifest[Any], dict[int, Sample[Any]], dict[int, str]]:
        _, manifest = _read_as_reported(self._spec, self._report, self.context, self._growth())
        today, found, changed = {sample.name: sample for sample in everything_in(manifest)}, {}, {}
        with SampleFile.open(self.index) as index:
            for number, name, split, *digests in index.entries():
                if (sample := today.get(name)) and [sample.digest, sample.target_digest] == digests:
                    found[number] = replace(sample, split=cast(Split, split))
                else:
                    changed[number] = name
        return manifest, found, changed

    def _remember(self, empty: Manifest[Any], found: dict[int, Sample[Any]]) -> None:
        blocks: dict[int, Block] = {}
        for number, sample in found.items():
            stamp = self._stamp(sample)
            blocks.setdefault(number // BLOCK, {})[number] = sample, stamp
        for block, part in blocks.items():
            self._memo(block).write((empty, part))

    def _is_as_it_was(self, sample: Sample[Any], stamp: Stamp | None) -> bool:
        return stamp is not None and stamp == self._stamp(sample)

    def _stamp(self, sample: Sample[Any]) -> Stamp | None:
        return stamp_of([sample.path] if sample.target is None else self.task.files_of(sample))

    def _memo(self, block: int) -> Memo:
        return Memo(["checked files", self._key, block], self.context)


def index_earlier_check(
    spec: JobSpec, report: Report, lines: Path, target: Path, context: RunContext
) -> None:
    """For a check by version 0.1, which kept no labels. Its samples and their splits stand."""
    task, manifest = _read_as_reported(spec, report, context, Growth())
    today = {sample.name: sample for sample in manifest.samples}
    rows = [json.loads(line) for line in lines.read_text().splitlines()]
    digests = {name: sample.digest for name, sample in today.items()}
    if changed := [row["sample"] for row in rows if digests.get(row["sample"]) != row["digest"]]:
        raise _changed(changed)
    samples = [replace(today[row["sample"]], split=row["split"]) for row in rows]
    manifest = task.review(replace(manifest, samples=samples, format=report.format))
    # The report has only each finding's first files. Those of today's that match have them all.
    whole = {(finding.code, finding.count): finding for finding in manifest.findings}
    findings = [whole.get((finding.code, finding.count), finding) for finding in report.findings]
    write_index(target, replace(manifest, findings=findings), task)


def _read_as_reported(
    spec: JobSpec, report: Report, context: RunContext, growth: Growth
) -> tuple[AnyTask, Manifest[Any]]:
    """Without splits, which the check has settled."""
    task = task_named(report.task)
    spec = spec.replace(task=report.task, dataset=spec.dataset.replace(format=report.format))
    try:
        manifest = read_as_resolved(spec, task, context, growth)
    except InvalidInput as error:
        raise Conflict(
            "dataset_changed", f"The files can no longer be read as they were checked. {error}"
        ) from None
    # An addition that came after the check may have brought more.
    if manifest.classes[: len(report.classes) if growth else None] != report.classes:
        raise _changed(["its classes"])
    return task, manifest


def _emptied(manifest: Manifest[Any]) -> Manifest[Any]:
    return replace(manifest, samples=[], unlabelled=(), findings=[])


def _changed(names: Iterable[str]) -> Conflict:
    return Conflict(
        "dataset_changed",
        f"The data set has changed since it was checked ({listing(names)}). Check it again.",
    )

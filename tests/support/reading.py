"""Reads a data set as a job would, without the service."""

import tempfile
from pathlib import Path

import pytest

from tercel_core.context import RunContext
from tercel_core.data.sources.opening import open_source
from tercel_core.errors import TercelError
from tercel_core.pipeline.read import read_source
from tercel_core.spec.job import parse_spec


class Memory(dict):
    def recall(self, scheme, digests):
        return {digest: self[scheme, digest] for digest in digests if (scheme, digest) in self}

    def remember(self, scheme, assignments):
        self.update({(scheme, digest): split for digest, split in assignments.items()})


def read(source, cache=None, task=None, classes=None, **dataset):
    dataset |= source if isinstance(source, dict) else {"path": str(source)}
    spec = parse_spec({"dataset": dataset, "task": task, "classes": classes})
    with tempfile.TemporaryDirectory() as scratch:
        context = RunContext(Path(scratch), cache=cache)
        return read_source(spec, open_source(spec.dataset, context), context, None)[2]


def refusal(*arguments, **options):
    with pytest.raises(TercelError) as caught:
        read(*arguments, **options)
    return caught.value


def essence(manifest):
    """What two spellings of one data set must agree on."""
    return manifest.classes, sorted((s.digest, s.target, s.split) for s in manifest.samples)


def found(manifest):
    return {finding.code: finding.samples for finding in manifest.findings}

"""Seeded, stratified splits that stay put as a data set grows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from tercel_core.data.manifest import Manifest, Target
from tercel_core.data.related import findings
from tercel_core.data.related.joining import deal_tied
from tercel_core.data.related.ties import Tie, find_ties
from tercel_core.data.related.units import deal, units_of
from tercel_core.errors import InvalidInput
from tercel_core.files import fingerprint
from tercel_core.spec.dataset import Split, SplitSpec
from tercel_core.spec.results import Finding


class SplitMemory(Protocol):
    """Assignments by content hash. A `scheme` stands for the ratios, seed and grouping."""

    def recall(self, scheme: str, digests: list[str]) -> dict[str, Split]: ...

    def remember(self, scheme: str, assignments: dict[str, Split]) -> None: ...

    def stamp(self) -> object:
        """A value that changes whenever any assignment does."""


class ReadOnly:
    """For a look at the splits that a job would get, which must not settle them."""

    def __init__(self, memory: SplitMemory | None) -> None:
        self._memory, self.was_asked = memory, False

    def recall(self, scheme: str, digests: list[str]) -> dict[str, Split]:
        self.was_asked = True
        return self._memory.recall(scheme, digests) if self._memory else {}

    def remember(self, scheme: str, assignments: dict[str, Split]) -> None:
        pass

    def stamp(self) -> object:
        return self._memory and self._memory.stamp()


def assign_splits(
    manifest: Manifest[Target],
    spec: SplitSpec,
    memory: SplitMemory | None = None,
    earlier: Mapping[str, Split] | None = None,
) -> Manifest[Target]:
    """Given splits stand. A missing validation split is cut from the training split.

    `earlier` has the sides, by digest, in a run that goes on or a model that is scored; it may omit
    validation. If they were drawn with no regard to ties, they are drawn so again.
    """
    ties = find_ties(manifest.samples) if spec.auto_group else []
    given = {sample.split for sample in manifest.samples}
    if "val" in given or given == {"test"}:
        return _with(manifest, findings.parted(ties, manifest.samples, is_generated=False))
    if "test" in given:
        spec = spec.replace(test=0)
    open_samples = [sample for sample in manifest.samples if sample.split != "test"]
    scheme = scheme_of(spec)
    known = {} if memory is None else memory.recall(scheme, [s.digest for s in open_samples])
    open_ties = _among_open(ties)
    if earlier and open_ties:
        untied = deal(units_of(open_samples, known), spec)
        if all(earlier.get(digest, "val") == side for digest, side in untied.items()):
            open_ties = []
    drawn, given_up = deal_tied(units_of(open_samples, known), open_ties, spec)
    if memory is not None:
        memory.remember(scheme, {d: split for d, split in drawn.items() if known.get(d) != split})
    samples = [
        sample if sample.split == "test" else replace(sample, split=drawn[sample.digest])
        for sample in manifest.samples
    ]
    lacks_test = bool(spec.test) and "test" not in drawn.values()
    found = findings.of_generated(ties, open_ties, given_up, samples, lacks_test)
    return _with(replace(manifest, samples=samples), found)


def scheme_of(spec: SplitSpec) -> str:
    """What is remembered holds with and without ties."""
    return fingerprint(spec.model_dump(exclude_none=True, exclude={"auto_group"}))


def require_trainable(manifest: Manifest[Any]) -> None:
    counts = manifest.counts()
    if not counts["train"] or not counts["val"]:
        found = ", ".join(f"{count} in {split}" for split, count in counts.items())
        if manifest.unlabelled:
            raise InvalidInput(
                "too_few_samples",
                f"Training needs labelled samples in both train and val, and there are {found}. "
                f"Label more of the {len(manifest.unlabelled)} others from the data set's queue.",
            )
        raise InvalidInput(
            "too_few_samples",
            f"Training needs samples in both train and val, and there are {found}. Add different "
            "images, or arrange them in train and val folders. Files that an earlier job held out "
            "stay held out unless dataset.split.seed changes.",
        )


def _among_open(ties: list[Tie]) -> list[Tie]:
    parts = (Tie(tie.reason, [s for s in tie.samples if s.split != "test"]) for tie in ties)
    return [tie for tie in parts if len(tie.samples) > 1]


def _with(manifest: Manifest[Target], found: list[Finding]) -> Manifest[Target]:
    return replace(manifest, findings=manifest.findings + found)

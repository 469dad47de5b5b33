"""The samples and classes of a data set, as its checks and its latest jobs have read them."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import or_, select

from tercel_core.analysis.corrections import SampleIndex, classes_in
from tercel_core.errors import Conflict, InvalidInput, NotFound, did_you_mean, listing
from tercel_core.spec.annotations import require_fitting
from tercel_core.spec.dataset import Split
from tercel_core.spec.review import Correction, Decision
from tercel_core.spec.tasks import schemas
from tercel_core.state.datasets import datasets
from tercel_core.state.service import Service
from tercel_core.state.tables import Dataset, Job

JOBS_SEARCHED = 5
ACTIONS_OF_EVERY_TASK = ("confirm", "exclude")


class Listed(NamedTuple):
    digest: str
    # Empty in the lists of earlier releases.
    shape: tuple[int, ...]
    # Of an unlabelled sample: the split that a label puts it in.
    reserved_for: Split | None


@dataclass(frozen=True)
class KnownSamples:
    dataset_id: str
    index: SampleIndex
    tasks: set[str]
    lists: tuple[Path, ...]
    # The revision whose labels the newest job shows.
    shown_revision: int

    def checked(self, decision: Decision) -> Correction:
        if not self.lists:
            raise Conflict(
                "dataset_not_ready", "The data set's samples are known once it is ready."
            )
        # A job from before a renaming shows a name that the index no longer has.
        lists = (_listed(path) for path in self.lists)
        found = [each[decision.sample] for each in lists if decision.sample in each]
        if not found:
            raise InvalidInput(
                "unknown_sample",
                f"sample: the data set has no {decision.sample!r}. Give its path inside the data "
                "set, as `label-issues` and `bad-cases` do.",
            )
        takers = [task for task, its in schemas().items() if decision.action in its.corrections]
        if decision.action not in ACTIONS_OF_EVERY_TASK and self.tasks.isdisjoint(takers):
            raise InvalidInput(
                "invalid_request",
                f"action: '{decision.action}' is for {listing(takers)}, and this data set is for "
                f"{listing(sorted(self.tasks))}. Confirm or exclude the sample.",
            )
        has_masks = all(schemas()[task].target == "instances" for task in self.tasks & {*takers})
        if decision.action == "accept_box" and has_masks and not decision.rle:
            raise InvalidInput(
                "invalid_request", "rle: this data set's objects have masks. Give the new one's."
            )
        classes = self.index.classes
        if unknown := next((name for name in classes_in(decision) if name not in classes), None):
            hint = did_you_mean(unknown, classes) or f" Use {listing(list(classes))}."
            raise InvalidInput("unknown_classes", f"label: there is no class {unknown!r}.{hint}")
        if decision.annotation:
            targets = {schemas()[task].target for task in self.tasks & {*takers}}
            require_fitting(decision.annotation, targets, found[0].shape)
        # A job lists it only once it has a label, and then as if it had always had one.
        split = next((each.reserved_for for each in found if each.reserved_for), None)
        origin = decision.origin or (None if decision.action in ACTIONS_OF_EVERY_TASK else "drawn")
        return Correction(
            **dict(decision) | {"origin": origin}, digest=found[0].digest, split=split
        )

    @property
    def takes_empty_labels(self) -> bool:
        """Whether `confirm` says of an unlabelled image that it shows nothing."""
        return any("annotate" in schemas()[task].corrections for task in self.tasks & {*schemas()})


def known_samples(service: Service, dataset_id: str, job: Job | None = None) -> KnownSamples:
    """Samples have their newest names, or those that they had in `job`."""
    with service.database.read() as session:
        row = datasets.get(session, dataset_id)
        its_jobs = select(Job).filter_by(dataset_id=row.id).where(Job.samples.is_not(None))
        jobs = session.scalars(its_jobs.order_by(Job.number.desc()).limit(JOBS_SEARCHED)).all()
        checked = select(Dataset).where(or_(Dataset.id == row.id, Dataset.parent_id == row.id))
        checks = session.scalars(checked.where(Dataset.samples.is_not(None))).all()
    sources: list[Job | Dataset] = [*jobs, *checks]
    sources.sort(key=lambda s: getattr(s, "checked_at", None) or s.created_at, reverse=True)
    if job and job.samples:
        sources.insert(0, job)
    # A job may read the files as another task, or give the classes names of its own.
    readings = [
        getattr(source, "report", None) or {"task": source.task, "classes": source.classes}
        for source in sources
    ]
    classes = tuple(dict.fromkeys(name for reading in readings for name in reading["classes"]))
    fetched = []
    for source in sources:
        with suppress(NotFound):  # A job may be deleted at this moment.
            fetched.append(service.store.fetch(str(source.samples)))
    lists = tuple(dict.fromkeys(fetched))
    shown = job or next(iter(jobs), None)
    return KnownSamples(
        row.id,
        _index(lists, classes),
        {reading["task"] for reading in readings},
        lists,
        shown_revision=(shown and shown.spec["dataset"].get("revision")) or 0,
    )


@lru_cache(maxsize=4)
def _index(lists: tuple[Path, ...], classes: tuple[str, ...]) -> SampleIndex:
    """Later lists add what the first ones lack, such as excluded samples, but no former name."""
    digests: dict[str, str] = {}
    for other in map(_listed, lists):
        renamed = {digest for name, digest in digests.items() if name not in other}
        digests = {name: s.digest for name, s in other.items() if s.digest not in renamed} | digests
    return SampleIndex(digests, classes)


@lru_cache(maxsize=JOBS_SEARCHED + 3)
def _listed(samples: Path) -> dict[str, Listed]:
    with samples.open() as lines:
        return {
            row["sample"]: Listed(
                row["digest"], tuple(row.get("shape", ())), row.get("reserved_for")
            )
            for row in map(json.loads, lines)
        }

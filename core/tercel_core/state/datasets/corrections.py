"""The log of reviewers' decisions. Nothing is overwritten, so every revision can be read again."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import cast

from sqlalchemy import ColumnElement, Select, or_, select
from sqlalchemy.orm import Session

from tercel_core.analysis.corrections import Folded, SampleState, fold
from tercel_core.spec.dataset import Split
from tercel_core.state.datasets import datasets
from tercel_core.state.datasets.known_samples import KnownSamples
from tercel_core.state.tables import Dataset, StoredCorrection

# Beyond this many digests, a query reads the whole log and does not name them.
MOST_NAMED_DIGESTS = 500


def listed(
    session: Session,
    dataset_id: str,
    revision: int | None = None,
    after: int = 0,
    limit: int | None = None,
    with_undone: bool = False,
) -> list[StoredCorrection]:
    """The corrections that hold in a revision (by default the latest), oldest first."""
    row = datasets.get(session, dataset_id)
    revision = datasets.revision_of(row, revision)
    made = _log(row.id).where(StoredCorrection.revision <= revision, StoredCorrection.id > after)
    return list(
        session.scalars((made if with_undone else made.where(_holds(revision))).limit(limit))
    )


def folded(
    session: Session, known: KnownSamples, revision: int, digests: Collection[str] | None = None
) -> Folded[StoredCorrection]:
    """Each corrected sample's state in a revision; at least those with one of `digests`."""
    query = _log(known.dataset_id, digests).where(_holds(revision))
    return fold(session.scalars(query), known.index)


def about(
    session: Session, dataset_id: str, digests: Collection[str]
) -> Sequence[StoredCorrection]:
    """At least every correction with one of `digests`, undone or not."""
    return session.scalars(_log(dataset_id, digests)).all()


def changed_since(session: Session, dataset_id: str, revision: int) -> Sequence[StoredCorrection]:
    """The corrections that were made or undone after a revision."""
    later = or_(StoredCorrection.revision > revision, StoredCorrection.undone_in > revision)
    return session.scalars(_log(dataset_id).where(later)).all()


def settled_splits(session: Session, dataset_id: str, revision: int | None) -> dict[str, Split]:
    """By digest, for samples that came without a label. An undo does not open one again."""
    query = select(StoredCorrection.digest, StoredCorrection.split).filter_by(dataset_id=dataset_id)
    query = query.where(StoredCorrection.split.is_not(None))
    query = query if revision is None else query.where(StoredCorrection.revision <= revision)
    return {digest: cast(Split, split) for digest, split in session.execute(query)}


def of_unlabelled(session: Session, row: Dataset) -> dict[str, SampleState[StoredCorrection]]:
    """By digest, the present states of the samples that came without a label."""
    states: dict[str, SampleState[StoredCorrection]] = defaultdict(SampleState)
    log = _log(row.id).where(_holds(row.revision), StoredCorrection.split.is_not(None))
    for correction in session.scalars(log):
        states[correction.digest].apply(correction)
    return dict(states)


def _log(dataset_id: str, digests: Collection[str] | None = None) -> Select[StoredCorrection]:
    query = select(StoredCorrection).filter_by(dataset_id=dataset_id).order_by(StoredCorrection.id)
    if digests is None or len(digests) > MOST_NAMED_DIGESTS:
        return query
    return query.where(StoredCorrection.digest.in_(digests))


def _holds(revision: int) -> ColumnElement[bool]:
    undone_in = StoredCorrection.undone_in
    return (StoredCorrection.revision <= revision) & (undone_in.is_(None) | (undone_in > revision))

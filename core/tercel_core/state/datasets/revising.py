"""Decisions and undos. Each that changes something makes one revision of its data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from tercel_core.analysis.corrections import Logged, SampleState
from tercel_core.errors import Conflict, InvalidInput, NotFound, listing
from tercel_core.spec.review import Correction
from tercel_core.state.datasets import corrections, datasets
from tercel_core.state.datasets.known_samples import KnownSamples
from tercel_core.state.tables import Dataset, StoredCorrection


@dataclass(frozen=True)
class Outcome:
    revision: int
    corrections: list[StoredCorrection]
    # How many of them were already as they were asked to be.
    unchanged: int = 0


def decide(
    session: Session,
    known: KnownSamples,
    decisions: list[Correction],
    expected: int | None = None,
    shown: int | None = None,
) -> Outcome:
    """A `confirm` keeps the label that its sample had in the revision `shown`.

    A repeated decision is not stored again: the one in force takes its place in the outcome.
    """
    row = datasets.get(session, known.dataset_id, lock=True)
    _require_unmoved(session, known, row, expected, decisions)
    digests = {decision.digest for decision in decisions}
    states = corrections.folded(session, known, row.revision, digests).states
    then = known.shown_revision if shown is None else datasets.revision_of(row, shown)
    confirmed = {decision.digest for decision in decisions if decision.action == "confirm"}
    seen = corrections.folded(session, known, then, confirmed).states
    log = corrections.about(session, row.id, digests) if any(d.split for d in decisions) else []
    splits = {earlier.digest: earlier.split for earlier in log if earlier.split}
    answers, added = [], []
    for decision in decisions:
        fields = decision.model_dump()
        new = StoredCorrection(dataset_id=row.id, revision=row.revision + 1, **fields)
        name = known.index.locate(decision) or decision.sample
        state = states.setdefault(name, SampleState())
        if decision.action == "confirm" and name in seen:
            # Where the caller does not say what it showed, an undone label is not brought back.
            was = seen[name].label, seen[name].value
            if shown is not None or any((held.label, held.value) == was for held in state.log):
                new.label, new.value = was
        if new.split:
            new.split = splits.get(new.digest, new.split)
            if decision.action == "confirm" and not known.takes_empty_labels:
                _keep_first_label(new, state)
        if not (held := state.repeated_by(new)):
            state.apply(new)
            added.append(new)
        answers.append(held or new)
    session.add_all(added)
    row.revision += bool(added)
    session.flush()
    return Outcome(row.revision, answers, len(answers) - len(added))


def _keep_first_label(confirm: StoredCorrection, state: SampleState[StoredCorrection]) -> None:
    """The files have no label to fall back on."""
    if confirm.label is None and confirm.value is None:
        confirm.label, confirm.value = state.label, state.value
    if confirm.label is None and confirm.value is None:
        raise InvalidInput(
            "invalid_request", f"action: {confirm.sample!r} has no label to confirm. Give it one."
        )


def decide_if_open(
    session: Session, known: KnownSamples, suggested: list[Correction], expected: int | None = None
) -> Outcome:
    """Store only the decisions that overrule none."""
    row = datasets.get(session, known.dataset_id, lock=True)
    _require_unmoved(session, known, row, expected, suggested)
    states = corrections.folded(session, known, row.revision).states
    undecided = [c for c in suggested if c.sample not in states or states[c.sample].is_open_to(c)]
    return decide(session, known, undecided)


def undo_correction(
    session: Session, known: KnownSamples, number: int, expected: int | None = None
) -> Outcome:
    row = datasets.get(session, known.dataset_id, lock=True)
    correction = session.get(StoredCorrection, number)
    if correction is None or correction.dataset_id != row.id:
        raise NotFound("correction_not_found", f"The data set has no correction {number}.")
    _require_unmoved(session, known, row, expected, [correction])
    if correction.undone_in is not None:
        return Outcome(row.revision, [correction], unchanged=1)
    return _undo(session, row, [correction])


def undo_revision(
    session: Session, known: KnownSamples, revision: int | None = None, expected: int | None = None
) -> Outcome:
    """Take back all that a revision decided; by default the latest of which something holds."""
    row = datasets.get(session, known.dataset_id, lock=True)
    holding = select(StoredCorrection).filter_by(dataset_id=row.id, undone_in=None)
    latest = holding.with_only_columns(func.max(StoredCorrection.revision)).scalar_subquery()
    wanted = holding.where(StoredCorrection.revision == (revision or latest))
    made = session.scalars(wanted.order_by(StoredCorrection.id)).all()
    _require_unmoved(session, known, row, expected, made if revision else None)
    if not made:
        what = f"Nothing that revision {revision} decided" if revision else "No decision"
        raise Conflict("nothing_to_undo", f"{what} still holds, so there is nothing to undo.")
    return _undo(session, row, made)


def _undo(session: Session, row: Dataset, made: Sequence[StoredCorrection]) -> Outcome:
    """Older logs hold a repeated decision several times in a row. Those go together."""
    undone = dict.fromkeys(made)
    log = corrections.about(session, row.id, {c.digest for c in made})
    by_subject = sorted(log, key=lambda c: (c.sample, c.digest, c.box or []))
    for _, run in groupby(
        by_subject, attrgetter("sample", "digest", "box", "action", "label", "value", "annotation")
    ):
        repeats = dict.fromkeys(c for c in run if c.undone_in is None)
        if any(c in undone for c in repeats):
            undone |= repeats
    row.revision += 1
    for correction in undone:
        correction.undone_in = row.revision
    return Outcome(row.revision, list(undone))


def _require_unmoved(
    session: Session,
    known: KnownSamples,
    row: Dataset,
    expected: int | None,
    touched: Sequence[Logged] | None,
) -> None:
    """Only the samples in `touched` count, if it is given, so that reviewers can share the work."""
    if expected is None or datasets.revision_of(row, expected) == row.revision:
        return

    def names(of: Sequence[Logged]) -> set[str]:
        return {known.index.locate(correction) or correction.sample for correction in of}

    moved = names(corrections.changed_since(session, row.id, expected))
    if moved := moved if touched is None else moved & names(touched):
        raise Conflict(
            "decisions_changed",
            f"Nothing was stored, as decisions about {listing(sorted(moved))} have changed since "
            f"revision {expected}. Look again; the data set is at revision {row.revision}.",
        )

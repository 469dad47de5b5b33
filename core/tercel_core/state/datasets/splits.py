"""Remembers generated splits in the database."""

from collections.abc import Iterator
from typing import TypeVar, cast

from sqlalchemy import func, select
from sqlalchemy.dialects import postgresql, sqlite

from tercel_core.spec.dataset import Split
from tercel_core.state.database import Database
from tercel_core.state.tables import SplitAssignment

Item = TypeVar("Item")
ROWS_PER_STATEMENT = 2000


class StoredSplits:
    def __init__(self, database: Database) -> None:
        self._database = database

    def recall(self, scheme: str, digests: list[str]) -> dict[str, Split]:
        query = select(SplitAssignment.digest, SplitAssignment.split).filter_by(scheme=scheme)
        with self._database.read() as session:
            return {
                digest: cast(Split, split)
                for chunk in _chunks(digests)
                for digest, split in session.execute(query.where(SplitAssignment.digest.in_(chunk)))
            }

    def remember(self, scheme: str, assignments: dict[str, Split]) -> None:
        on_sqlite = self._database.file is not None
        insert = (sqlite.insert if on_sqlite else postgresql.insert)(SplitAssignment)
        upsert = insert.on_conflict_do_update(
            index_elements=["scheme", "digest"],
            set_={"split": insert.excluded.split},
            # Even if two jobs race, what one held out stays held out.
            where=insert.excluded.split != "train",
        )
        # In one order, so that two jobs on the same data cannot deadlock.
        rows = [{"scheme": scheme, "digest": d, "split": s} for d, s in sorted(assignments.items())]
        with self._database.write() as session:
            for chunk in _chunks(rows):
                session.execute(upsert, chunk)

    def stamp(self) -> object:
        """The rows per split. They show any change, as rows are only added or held out."""
        by_split = select(SplitAssignment.split, func.count()).group_by(SplitAssignment.split)
        with self._database.read() as session:
            return sorted(map(tuple, session.execute(by_split)))


def _chunks(items: list[Item]) -> Iterator[list[Item]]:
    for start in range(0, len(items), ROWS_PER_STATEMENT):
        yield items[start : start + ROWS_PER_STATEMENT]

"""What a check read as one SQLite file: its report, its samples and each finding's files."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic_core import to_json

from tercel_core.analysis.sqlite_files import reading, version_of, writing
from tercel_core.errors import NotFound, RunFailed
from tercel_core.spec.report import Report
from tercel_core.spec.samples import AffectedFile, IndexedSample

VERSION = 2
SCHEMA = f"""
PRAGMA user_version = {VERSION};
CREATE TABLE report (json TEXT);
CREATE TABLE samples (number INTEGER PRIMARY KEY, name TEXT, split TEXT, digest TEXT,
    target_digest TEXT, json TEXT);
CREATE TABLE classes (number INTEGER, name TEXT, PRIMARY KEY (number, name)) WITHOUT ROWID;
CREATE TABLE flags (number INTEGER, finding TEXT, PRIMARY KEY (number, finding)) WITHOUT ROWID;
CREATE TABLE affected (number INTEGER PRIMARY KEY, finding TEXT, sample TEXT, reason TEXT,
    duplicate_of TEXT);
CREATE TABLE unlabelled (number INTEGER PRIMARY KEY, digest TEXT, reserved_for TEXT, twins INTEGER);
"""
IS_CORRECTED = "number IN (SELECT value FROM json_each(:corrected))"
CONDITIONS = {
    "split": f"(split = :split OR {IS_CORRECTED})",
    "name": "name = :name",
    "revision": "coalesce(json_extract(json, '$.added_in'), 0) <= :revision",
    "finding": "EXISTS (SELECT 1 FROM flags f WHERE f.number = s.number AND finding = :finding)",
    "label": "(EXISTS (SELECT 1 FROM classes c WHERE c.number = s.number AND c.name = :label) "
    f"OR {IS_CORRECTED})",
}
# Multiplying by a large odd number scatters neighbours, and does so alike each time.
SCATTERED = "number * 2654435761 % 4294967296"
# A name, its reason, and its duplicate.
Affected = tuple[str, str, str | None]


class Entry(NamedTuple):
    number: int
    name: str
    split: str | None
    digest: str
    target_digest: str


class Unlabelled(NamedTuple):
    number: int
    digest: str
    # The split that a label puts it in.
    reserved_for: str
    # The same for a sample and its near twins.
    twins: int


@dataclass(frozen=True)
class SampleFilter:
    split: str | None = None
    label: str | None = None
    finding: str | None = None
    name: str | None = None
    # Leaves out the samples that later revisions brought.
    revision: int | None = None


class SampleFile:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection

    @classmethod
    @contextmanager
    def create(cls, path: Path, report: Report) -> Iterator[Self]:
        with writing(path, SCHEMA) as connection:
            connection.execute("INSERT INTO report VALUES (?)", [report.model_dump_json()])
            yield cls(connection)

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        try:
            # A streamed answer is read by one thread after another.
            with reading(path, check_same_thread=False) as connection:
                if version_of(connection) > VERSION:
                    raise RunFailed("newer_format", "A newer Tercel made this check. Upgrade.")
                yield cls(connection)
        except sqlite3.DatabaseError as error:
            raise RunFailed(
                "damaged_index", f"The list of samples is damaged ({error}). Check the data again."
            ) from None

    def add_samples(self, described: Iterable[tuple[Entry, dict[str, Any]]]) -> None:
        """With each come its other fields, as `ReadSample` has them."""
        classes: list[tuple[int, str]] = []

        def rows() -> Iterator[tuple[object, ...]]:
            for entry, fields in described:
                classes.extend((entry.number, name) for name in fields["classes"])
                yield *entry, to_json(fields).decode()

        self._sql.executemany("INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?)", rows())
        self._sql.executemany("INSERT INTO classes VALUES (?, ?)", classes)

    def add_unlabelled(self, rows: Iterable[Unlabelled]) -> None:
        self._sql.executemany("INSERT INTO unlabelled VALUES (?, ?, ?, ?)", rows)

    def unlabelled(self) -> list[Unlabelled]:
        """By digest, which is a random order."""
        if version_of(self._sql) < 2:
            return []
        rows = self._sql.execute("SELECT * FROM unlabelled ORDER BY digest")
        return list(map(Unlabelled._make, rows))

    def number_of(self, digest: str, likely: int) -> int:
        """A later check may have given a sample another number."""
        query = "SELECT number FROM samples WHERE digest = ? AND number >= ? LIMIT 1"
        for first in (likely, 0):
            if row := self._sql.execute(query, (digest, first)).fetchone():
                return int(row[0])
        raise NotFound("sample_not_found", "The data set no longer has that image.")

    def add_finding(self, code: str, files: Iterable[Affected], numbers: Iterable[int]) -> None:
        rows = ((code, *file) for file in files)
        self._sql.executemany("INSERT INTO affected VALUES (NULL, ?, ?, ?, ?)", rows)
        flags = ((number, code) for number in numbers)
        self._sql.executemany("INSERT OR IGNORE INTO flags VALUES (?, ?)", flags)

    def report(self) -> Report:
        return Report.model_validate_json(self._sql.execute("SELECT * FROM report").fetchone()[0])

    def entries(self) -> Iterator[Entry]:
        rows = self._sql.execute(f"SELECT {', '.join(Entry._fields)} FROM samples ORDER BY number")
        return map(Entry._make, rows)

    def sample(self, number: int) -> IndexedSample:
        query = "SELECT number, name, split, json FROM samples WHERE number = ?"
        if row := self._sql.execute(query, [number]).fetchone():
            return _sample(*row)
        raise NotFound("sample_not_found", f"The data set has no sample {number}. List them again.")

    def samples(
        self,
        wanted: SampleFilter,
        after: int = 0,
        corrected: Collection[int] = (),
        is_scattered: bool = False,
    ) -> Iterator[IndexedSample]:
        """The `corrected` ones pass any `label` and `split`, as only the caller knows theirs."""
        values = vars(wanted) | {"after": after, "corrected": json.dumps(list(corrected))}
        conditions = [text for name, text in CONDITIONS.items() if values[name] is not None]
        query = (
            "SELECT number, name, split, json FROM samples s WHERE "
            f"{' AND '.join(['number > :after', *conditions])} "
            f"ORDER BY {SCATTERED if is_scattered else 'number'}"
        )
        return (_sample(*row) for row in self._sql.execute(query, values))

    def affected(self, finding: str | None, after: int = 0) -> Iterator[tuple[int, AffectedFile]]:
        query = "SELECT * FROM affected WHERE number > ? AND finding = coalesce(?, finding)"
        for number, *cells in self._sql.execute(f"{query} ORDER BY number", (after, finding)):
            yield number, AffectedFile(**dict(zip(AffectedFile.model_fields, cells, strict=True)))


def _sample(number: int, name: str, split: str | None, fields: str) -> IndexedSample:
    return IndexedSample(number=number, sample=name, split=split, **json.loads(fields))

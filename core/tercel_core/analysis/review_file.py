"""A job's results, suspect labels and pictures as one SQLite file, paged by its indexes."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from io import BytesIO
from pathlib import Path
from typing import Self

from PIL import Image

from tercel_core.analysis.sqlite_files import reading, version_of, writing
from tercel_core.errors import NotFound, RunFailed
from tercel_core.spec.layers import Layers
from tercel_core.spec.results import BACKGROUND, BadCase
from tercel_core.spec.review import LabelIssue

VERSION = 2
# Mistakes rank first. `facts` has a row for each kind of error in a case, or one if it is right.
SCHEMA = f"""
PRAGMA user_version = {VERSION};
CREATE TABLE cases (rank INTEGER PRIMARY KEY, is_wrong, sample TEXT, confidence REAL, json TEXT);
CREATE TABLE facts (rank INTEGER, truth TEXT, prediction TEXT, kind TEXT,
    PRIMARY KEY (rank, truth, prediction, kind)) WITHOUT ROWID;
CREATE TABLE slices (name TEXT, rank INTEGER, PRIMARY KEY (name, rank)) WITHOUT ROWID;
CREATE TABLE suspects (rank INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE pictures (number INTEGER PRIMARY KEY, jpeg BLOB);
CREATE TABLE layers (number INTEGER PRIMARY KEY, json TEXT);
CREATE INDEX cases_by_verdict ON cases (is_wrong, rank);
CREATE INDEX facts_by_pair ON facts (truth, prediction, rank);
"""
CONDITIONS = {
    "truth": "truth = :truth",
    "prediction": "prediction = :prediction",
    "label": ":label IN (truth, prediction)",
    "kind": "kind = :kind",
    "sample": "sample = :sample",
    "min_confidence": "confidence >= :min_confidence",
    "max_confidence": "confidence <= :max_confidence",
    "slice": "EXISTS (SELECT 1 FROM slices WHERE name = :slice AND slices.rank = facts.rank)",
}


@dataclass(frozen=True)
class CaseFilter:
    truth: str | None = None
    prediction: str | None = None
    label: str | None = None
    kind: str | None = None
    sample: str | None = None
    min_confidence: float | None = None
    max_confidence: float | None = None
    slice: str | None = None
    include_correct: bool = False


class ReviewFile:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection

    @classmethod
    @contextmanager
    def create(cls, path: Path) -> Iterator[Self]:
        with writing(path, SCHEMA) as connection:
            yield cls(connection)

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        try:
            with reading(path) as connection:
                if version_of(connection) > VERSION:
                    raise RunFailed("newer_format", "A newer Tercel wrote these results. Upgrade.")
                yield cls(connection)
        except sqlite3.DatabaseError as error:
            raise RunFailed(
                "damaged_review", f"The job's results are damaged ({error}). Run it again."
            ) from None

    @classmethod
    @contextmanager
    def holding(cls, cases: Iterable[BadCase]) -> Iterator[Self]:
        """In memory, for the few cases that a running job has."""
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(SCHEMA)
            (review := cls(connection)).add_cases(cases)
            yield review

    def add_picture(self, jpeg: bytes) -> str:
        """Returns its address within its job."""
        added = self._sql.execute("INSERT INTO pictures (jpeg) VALUES (?)", [jpeg])
        return f"pictures/{added.lastrowid}"

    def add_layers(self, layers: Layers) -> str:
        """Returns their address within their job."""
        added = self._sql.execute("INSERT INTO layers VALUES (NULL, ?)", [layers.model_dump_json()])
        return f"layers/{added.lastrowid}"

    def add_cases(self, ranked: Iterable[BadCase]) -> None:
        for rank, case in enumerate(ranked, 1):
            content = case.model_dump_json(exclude_none=True)
            row = (rank, case.kind != "correct", case.sample, case.confidence, content)
            self._sql.execute("INSERT INTO cases VALUES (?, ?, ?, ?, ?)", row)
            facts = [(rank, *fact) for fact in _facts(case)]
            self._sql.executemany("INSERT INTO facts VALUES (?, ?, ?, ?)", facts)

    def add_slice(self, name: str, positions: Iterable[int]) -> None:
        rows = ((name, int(position) + 1) for position in positions)
        self._sql.executemany("INSERT INTO slices VALUES (?, ?)", rows)

    def add_suspects(self, ranked: Iterable[LabelIssue]) -> None:
        rows = ([issue.model_dump_json(exclude_none=True)] for issue in ranked)
        self._sql.executemany("INSERT INTO suspects (json) VALUES (?)", rows)

    def cases(self, wanted: CaseFilter, after: int, limit: int) -> list[tuple[int, BadCase]]:
        values = asdict(wanted)
        conditions = [text for name, text in CONDITIONS.items() if values[name] is not None]
        # The diagonal of a confusion matrix holds no mistake.
        is_diagonal = wanted.truth is not None and wanted.truth == wanted.prediction
        if not (wanted.include_correct or wanted.kind == "correct" or is_diagonal):
            conditions.append("facts.rank <= (SELECT max(rank) FROM cases WHERE is_wrong = 1)")
        query = (
            "SELECT facts.rank, json FROM facts CROSS JOIN cases ON cases.rank = facts.rank WHERE "
            f"{' AND '.join(['facts.rank > :after', *conditions])} "
            "GROUP BY facts.rank ORDER BY facts.rank LIMIT :limit"
        )
        rows = self._sql.execute(query, values | {"after": after, "limit": limit})
        return [(rank, BadCase.model_validate_json(content)) for rank, content in rows]

    def suspects(self, after: int, limit: int) -> list[tuple[int, LabelIssue]]:
        query = "SELECT rank, json FROM suspects WHERE rank > ? ORDER BY rank LIMIT ?"
        rows = self._sql.execute(query, (after, limit))
        return [(rank, LabelIssue.model_validate_json(content)) for rank, content in rows]

    def picture(self, number: int) -> bytes:
        row = self._sql.execute("SELECT jpeg FROM pictures WHERE number = ?", [number]).fetchone()
        if row is None:
            raise NotFound("artifact_not_found", f"The job has no picture {number}.")
        return bytes(row[0])

    def layers(self, number: int) -> str:
        """As JSON. Version 1 has none."""
        query = "SELECT json FROM layers WHERE number = ?"
        row = version_of(self._sql) > 1 and self._sql.execute(query, [number]).fetchone()
        if not row:
            raise NotFound("artifact_not_found", f"The job has no layers {number}.")
        return str(row[0])


def as_jpeg(picture: Image.Image) -> bytes:
    """Colour at full resolution, or thin coloured outlines would smear."""
    picture.save(file := BytesIO(), "JPEG", quality=85, subsampling=0)
    return file.getvalue()


def _facts(case: BadCase) -> set[tuple[str, str, str]]:
    errors = case.errors or []
    facts = {(e.truth or BACKGROUND, e.prediction or BACKGROUND, str(e.kind)) for e in errors}
    return facts or {(case.truth, case.prediction, case.kind)}

"""SQLite files that a job writes once, and that are only read after that."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tercel_core.files import atomic_path


@contextmanager
def writing(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """The file appears whole or not at all, so SQLite needs no journal and no syncs of its own."""
    with atomic_path(path) as partial, closing(sqlite3.connect(partial)) as connection:
        connection.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {schema}")
        yield connection
        connection.commit()


def reading(path: Path, check_same_thread: bool = True) -> closing[sqlite3.Connection]:
    address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
    return closing(sqlite3.connect(address, uri=True, check_same_thread=check_same_thread))


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])

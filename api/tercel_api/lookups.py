"""Remembers what every request asks the database, for as long as nothing is written to it."""

import sqlite3
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

from tercel_core.state.database import Database

MOST_REMEMBERED = 256
Found = TypeVar("Found")


class Lookups:
    """SQLite tells in microseconds whether anyone has committed, so no answer is ever stale.

    PostgreSQL would take a query to tell, and so is always asked.
    """

    def __init__(self, database: Database) -> None:
        self._file = database.file
        self._watching: sqlite3.Connection | None = None
        self._version: int | None = None
        self._found: dict[Hashable, Any] = {}

    async def get(self, key: Hashable, look_up: Callable[[], Found]) -> Found:
        version = self._data_version()
        if version is None or version != self._version or len(self._found) >= MOST_REMEMBERED:
            self._version, self._found = version, {}
        found: dict[Hashable, Found] = self._found  # A write during the lookup replaces it.
        if key not in found:
            found[key] = await run_in_threadpool(look_up)
        return found[key]

    def _data_version(self) -> int | None:
        if self._file is None:
            return None
        try:
            # It never waits for a lock, as this runs on the event loop.
            self._watching = self._watching or sqlite3.connect(
                f"{self._file.absolute().as_uri()}?mode=ro",
                timeout=0,
                uri=True,
                check_same_thread=False,
            )
            return int(self._watching.execute("PRAGMA data_version").fetchone()[0])
        except sqlite3.Error:
            return None

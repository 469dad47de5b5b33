"""Transactions that behave alike on SQLite and PostgreSQL."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError, TimeoutError
from sqlalchemy.orm import Session

from tercel_core.errors import InvalidInput, Unavailable

SQLITE_BUSY_SECONDS = 30
CONNECT_SECONDS = 5
# A process that froze, or whose machine died, in a transaction keeps its locks this long.
IDLE_LOCK_SECONDS = 10
RESERVE_BYTES = 8 * 2**20


class Database:
    def __init__(self, url: str) -> None:
        is_embedded = url.startswith("sqlite")
        try:
            self.engine = _sqlite_engine(url) if is_embedded else _server_engine(url)
        except (ArgumentError, ValueError):
            raise InvalidInput(
                "invalid_setting", "TERCEL_DATABASE_URL must be a sqlite:// or postgresql:// URL."
            ) from None
        except ImportError:
            raise InvalidInput(
                "missing_extra", "PostgreSQL needs its driver: pip install 'tercel[postgres]'."
            ) from None
        self.writer = self.engine.execution_options(writes=True)
        self.file = Path(str(self.engine.url.database)) if is_embedded else None
        self._reserve = Path(f"{self.file}.reserve") if self.file else None

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self._map_outages(), Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits on leaving. Lock the rows that are read in order to be changed."""
        with self._map_outages(), Session(self.writer, expire_on_commit=False) as s, s.begin():
            yield s

    def copy_file(self, target: Path) -> None:
        """A consistent copy of a SQLite database, also of one in use."""
        assert self.file
        with closing(sqlite3.connect(self.file)) as live, closing(sqlite3.connect(target)) as copy:
            live.backup(copy)

    def keep_reserve(self) -> None:
        """Hold back some disk, so that SQLite can still record that the disk has filled."""
        if self._reserve and shutil.disk_usage(self._reserve.parent).free > 4 * RESERVE_BYTES:
            with suppress(OSError), self._reserve.open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)

    @contextmanager
    def _map_outages(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, TimeoutError) as error:
            is_lost = getattr(error, "connection_invalidated", False)
            if not (is_lost or isinstance(error, OperationalError | InterfaceError | TimeoutError)):
                raise
            cause = getattr(getattr(error, "orig", None), "sqlite_errorname", "")
            if self._reserve and cause.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                self._reserve.unlink(missing_ok=True)
            raise Unavailable(
                "database_unavailable",
                "The database does not answer. Check that it runs, has room and is migrated, then "
                "try again.",
            ) from error


def _server_engine(url: str) -> Engine:
    # Without tcp_user_timeout, a query to a machine that has vanished waits for many minutes.
    options = {"connect_timeout": CONNECT_SECONDS, "tcp_user_timeout": 4000 * CONNECT_SECONDS}
    engine = create_engine(url, pool_pre_ping=True, connect_args=options)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if connection.get_execution_options().get("writes"):
            connection.exec_driver_sql(
                f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_LOCK_SECONDS}s'"
            )

    return engine


def _sqlite_engine(url: str) -> Engine:
    engine = create_engine(url, connect_args={"timeout": SQLITE_BUSY_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, record: Any) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA synchronous=FULL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A deferred transaction that reads and then writes fails at once under contention.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine

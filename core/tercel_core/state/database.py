"""Transactions that behave alike on SQLite and PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError, TimeoutError
from sqlalchemy.orm import Session

from tercel_core.errors import InvalidInput, Unavailable

SQLITE_BUSY_SECONDS = 30
CONNECT_SECONDS = 5


class Database:
    def __init__(self, url: str) -> None:
        try:
            self.engine = _sqlite_engine(url) if url.startswith("sqlite") else _server_engine(url)
        except (ArgumentError, ValueError):
            raise InvalidInput(
                "invalid_setting", "TERCEL_DATABASE_URL must be a sqlite:// or postgresql:// URL."
            ) from None
        except ImportError:
            raise InvalidInput(
                "missing_extra", "PostgreSQL needs its driver: pip install 'tercel[postgres]'."
            ) from None
        self.writer = self.engine.execution_options(writes=True)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with _outages_named(), Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits on leaving. Lock the rows that are read in order to be changed."""
        with _outages_named(), Session(self.writer, expire_on_commit=False) as s, s.begin():
            yield s


@contextmanager
def _outages_named() -> Iterator[None]:
    try:
        yield
    except (OperationalError, InterfaceError, TimeoutError) as error:
        raise Unavailable(
            "database_unavailable",
            "The database does not answer. Check that it runs, has room and is migrated, then "
            "try again.",
        ) from error


def _server_engine(url: str) -> Engine:
    return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": CONNECT_SECONDS})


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

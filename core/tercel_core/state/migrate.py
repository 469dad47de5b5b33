"""Brings the database to this release's schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import Connection, func, select

from tercel_core.errors import Conflict
from tercel_core.state.database import Database

POSTGRES_LOCK = 0x7E2CE1


def migrate(database: Database) -> None:
    """Safe to run from several processes at once: Alembic itself takes no lock."""
    if (file := database.file) is None:
        with database.write() as session:
            session.execute(select(func.pg_advisory_xact_lock(POSTGRES_LOCK)))
            _upgrade(session.connection())
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"), closing(sqlite3.connect(file)) as raw:
        raw.execute("PRAGMA journal_mode=WAL")
        with database.read() as session:
            revision = _revision(session.connection())
        if revision not in (None, _scripts().get_current_head()):
            database.copy_file(Path(f"{file}.before-{revision}"))
        with database.write() as session:
            _upgrade(session.connection())
    database.keep_reserve()


def is_migrated(database: Database) -> bool:
    with database.read() as session:
        return _revision(session.connection()) == _scripts().get_current_head()


def _upgrade(connection: Connection) -> None:
    known = {None, *(script.revision for script in _scripts().walk_revisions())}
    if _revision(connection) not in known:
        raise Conflict("newer_format", "The database comes from a newer Tercel; upgrade this one.")
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "tercel_migrations:.")
    return config


def _scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(_config())

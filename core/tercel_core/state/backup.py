"""The embedded stack's database and artifacts as one zip file, and back."""

import json
import os
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from tercel_core.errors import Conflict, InvalidInput, NotFound
from tercel_core.files import atomic_path
from tercel_core.state.database import Database
from tercel_core.state.service import Service
from tercel_core.state.storage.store import FolderStore

VERSION = 1
HEADER, DATABASE, STORE = "tercel-backup.json", "tercel.db", "store"


def back_up(service: Service, target: Path) -> None:
    """Safe while the service runs: files are written before the rows that name them."""
    database, store = _database_file(service), service.store.root
    if not database.is_file():
        raise NotFound("no_database", f"There is no database at {database}. Check --home.")
    if target.exists() or target.resolve().is_relative_to(store):
        raise Conflict("target_in_use", f"{target} exists, or is in the store. Name another file.")
    with atomic_path(target) as temporary, ZipFile(temporary, "w") as archive:
        temporary.chmod(0o600)
        archive.writestr(HEADER, json.dumps({"version": VERSION}))
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            _add(archive, _snapshot(service.database, Path(folder) / DATABASE), DATABASE)
        for path in _stored_files(store):
            with suppress(FileNotFoundError):  # A running job has just dropped it.
                _add(archive, path, f"{STORE}/{path.relative_to(store).as_posix()}")


def restore(service: Service, source: Path) -> None:
    """The database comes last, so a home never has one without its files."""
    database, store = _database_file(service), service.store.root
    if database.exists() or any(store.glob("*")):
        raise Conflict(
            "home_in_use", f"{database} or {store} holds data. Restore to a new folder with --home."
        )
    try:
        with ZipFile(source) as archive:
            files = _checked_contents(archive)
            for name, path in [*((n, store / p) for n, p in files.items()), (DATABASE, database)]:
                with atomic_path(path) as new, archive.open(name) as given, new.open("wb") as file:
                    shutil.copyfileobj(given, file)
    except (BadZipFile, KeyError, TypeError, ValueError, EOFError, RuntimeError, zlib.error) as e:
        raise InvalidInput(
            "damaged_backup", f"{source} is not a whole Tercel backup ({e}). Use another copy."
        ) from None


def _checked_contents(archive: ZipFile) -> dict[str, Path]:
    """Each stored file's name and its path in the store, once all is known to be whole."""
    if json.loads(archive.read(HEADER))["version"] > VERSION:
        raise Conflict("newer_format", "The backup comes from a newer Tercel; upgrade this one.")
    archive.getinfo(DATABASE)
    names = [name for name in archive.namelist() if name not in (HEADER, DATABASE)]
    files = {name: Path(name).relative_to(STORE) for name in names if not name.endswith("/")}
    if any(".." in path.parts for path in files.values()):
        raise ValueError("a name leads out of the store")
    if damaged := archive.testzip():
        raise ValueError(f"{damaged} fails its checksum")
    return files


def _database_file(service: Service) -> Path:
    if service.database.file is None or not isinstance(service.store, FolderStore):
        raise InvalidInput(
            "not_embedded",
            "This is for SQLite and a folder. Dump the database, and then copy the artifact store.",
        )
    return service.database.file


def _snapshot(database: Database, copy: Path) -> Path:
    database.copy_file(copy)
    # No worker of the restored service holds these leases, so none need be waited for.
    with closing(sqlite3.connect(copy)) as connection, connection:
        connection.execute("UPDATE jobs SET lease_until = created_at WHERE lease_until IS NOT NULL")
    return copy


def _stored_files(store: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for folder, inner, names in os.walk(store, onerror=fail):
        # Backwards, so that `checkpoints` is read before the `bundles` that it names.
        inner[:] = sorted((name for name in inner if not name.startswith(".")), reverse=True)
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _add(archive: ZipFile, path: Path, name: str) -> None:
    with path.open("rb") as file, archive.open(name, "w", force_zip64=True) as entry:
        shutil.copyfileobj(file, entry)

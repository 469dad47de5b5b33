"""Reads the fixtures, which `tests.release.make` made with the release."""

import json
import lzma
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
ARCHIVE = FIXTURES / "files.tar.xz"
# The folder that the fixtures were made in. Specs name their data by paths under it.
MADE_IN = Path("/tmp/tercel-release")


def recorded(name, folder=MADE_IN):
    """One of the records, with its paths moved to `folder`."""
    text = lzma.decompress((FIXTURES / f"{name}.json.xz").read_bytes()).decode()
    return json.loads(text.replace(str(MADE_IN), str(folder)))


def unpack(folder):
    """The specs in the database are pointed at the unpacked data. Nothing else is changed."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    with closing(sqlite3.connect(folder / "home/tercel.db")) as database, database:
        for table in ("jobs", "model_versions"):
            move = f"UPDATE {table} SET spec = replace(spec, ?, ?)"
            database.execute(move, (str(MADE_IN), str(folder)))
    return folder

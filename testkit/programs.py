"""Finds the servers' programs: on PATH, in the `.tools` that `make tools` fills, or Debian's."""

import os
import shutil
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent


def search_path() -> str:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [Path(sys.executable).parent, REPOSITORY / ".tools/bin", *debian, os.environ["PATH"]]
    return os.pathsep.join(map(str, folders))


def program(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def unprivileged(folder: Path | str) -> dict:
    """Options for a subprocess that works in this folder, as PostgreSQL refuses root."""
    if os.geteuid():
        return {"cwd": folder}
    shutil.chown(folder, "nobody")
    return {"cwd": folder, "user": "nobody"}

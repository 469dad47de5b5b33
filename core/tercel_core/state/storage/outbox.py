"""Keeps a remote folder like a local one, in an order that a crash cannot make inconsistent."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from tercel_core.errors import NotFound
from tercel_core.files import visible_files

# These name other files, so they are seen first and sent last.
CHECKPOINTS = "checkpoints"
Version = tuple[int, int, int]


class Remote(Protocol):
    def path(self, key: str) -> Path: ...

    def put(self, source: Path, key: str) -> None: ...

    def duplicate(self, key: str, new_key: str) -> None: ...

    def delete(self, key: str) -> None: ...


class Outbox:
    def __init__(self, remote: Remote, folder: str) -> None:
        self._remote, self._folder, self._local = remote, folder, remote.path(folder)
        self._sent: dict[str, Version] = {}

    def send(self) -> None:
        if not self._local.is_dir():
            return
        with tempfile.TemporaryDirectory(dir=self._local, prefix=".") as held:
            changed: dict[str, Path] = {}
            present = self._hold_changed(f"{CHECKPOINTS}/", Path(held), changed)
            present |= self._hold_changed("", Path(held), changed)
            for name in sorted(changed, key=lambda name: self._turn(name, changed[name])):
                self._send_one(name, changed[name])
        for name in self._sent.keys() - present:
            self._remote.delete(f"{self._folder}/{name}")
            del self._sent[name]

    def _hold_changed(self, inner: str, held: Path, changed: dict[str, Path]) -> set[str]:
        """Link what has changed, so that the run may go on replacing it. Return all names."""
        present = set()
        for name, stat in visible_files(self._local / inner).items():
            if not inner and name.startswith(f"{CHECKPOINTS}/"):
                continue
            present.add(name := inner + name)
            if self._sent.get(name) != _version(stat):
                with suppress(FileNotFoundError):
                    changed[name] = _linked(self._local / name, held / str(len(changed)))
        return present

    def _turn(self, name: str, file: Path) -> tuple[bool, bool, str]:
        """A checkpoint that was `last` must be copied to `previous` before `last` is replaced."""
        return name.startswith(CHECKPOINTS), self._twin_of(_version(file.stat())) is None, name

    def _twin_of(self, version: Version) -> str | None:
        return next((name for name, sent in self._sent.items() if sent == version), None)

    def _send_one(self, name: str, file: Path) -> None:
        key, version = f"{self._folder}/{name}", _version(file.stat())
        if twin := self._twin_of(version):
            try:
                self._remote.duplicate(f"{self._folder}/{twin}", key)
            except NotFound:
                twin = None
        if not twin:
            self._remote.put(file, key)
        self._sent[name] = version


def _version(stat: os.stat_result) -> Version:
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _linked(source: Path, target: Path) -> Path:
    try:
        os.link(source, target)
    except FileNotFoundError:
        raise
    except OSError:
        raise OSError("TERCEL_HOME must be on a file system that has hard links.") from None
    return target

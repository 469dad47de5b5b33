"""Mirrors a local folder to a remote one, in an order that a crash leaves consistent."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from tercel_core.errors import NotFound
from tercel_core.files import visible_files

# Checkpoints refer to other files, so they are listed first and sent last.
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
        with tempfile.TemporaryDirectory(dir=self._local, prefix=".") as staging:
            changed: dict[str, Path] = {}
            present = self._link_changed(f"{CHECKPOINTS}/", Path(staging), changed)
            present |= self._link_changed("", Path(staging), changed)
            for name in sorted(changed, key=lambda name: self._send_order(name, changed[name])):
                self._send_one(name, changed[name])
        for name in self._sent.keys() - present:
            self._remote.delete(f"{self._folder}/{name}")
            del self._sent[name]

    def _link_changed(self, inner: str, staging: Path, changed: dict[str, Path]) -> set[str]:
        """Link what has changed, so that the run may go on replacing it. Return all names."""
        present = set()
        for name, stat in visible_files(self._local / inner).items():
            if not inner and name.startswith(f"{CHECKPOINTS}/"):
                continue
            present.add(name := inner + name)
            if self._sent.get(name) != _version(stat):
                with suppress(FileNotFoundError):
                    changed[name] = _linked(self._local / name, staging / str(len(changed)))
        return present

    def _send_order(self, name: str, file: Path) -> tuple[bool, bool, str]:
        """A checkpoint that was `last` must be copied to `previous` before `last` is replaced."""
        return name.startswith(CHECKPOINTS), self._sent_as(_version(file.stat())) is None, name

    def _sent_as(self, version: Version) -> str | None:
        return next((name for name, sent in self._sent.items() if sent == version), None)

    def _send_one(self, name: str, file: Path) -> None:
        key, version = f"{self._folder}/{name}", _version(file.stat())
        if original := self._sent_as(version):
            try:
                self._remote.duplicate(f"{self._folder}/{original}", key)
            except NotFound:
                original = None
        if not original:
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

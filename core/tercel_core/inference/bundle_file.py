"""A bundle's file: safetensors, with a JSON record in its metadata. Reading it needs no torch."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from tercel_core.errors import InvalidInput, NotFound, RunFailed
from tercel_core.files import write_atomically

BUNDLE_VERSION = 1
# The prefix of arrays that are not weights. A weight's name never has a slash.
ATTACHED = "attached/"
OF_THE_TASK = "task/"
NEEDS_A_PACKAGE = ("unknown_task", "unknown_architecture")
Arrays = dict[str, np.ndarray]


def write_bundle(path: Path, record: dict[str, Any], weights: Arrays, attached: Arrays) -> None:
    checksums = {name: _checksum({name: array}) for name, array in attached.items()}
    record = {
        **record,
        "version": BUNDLE_VERSION,
        "sha256": _checksum(weights),
        "attached": checksums,
    }
    arrays = weights | {ATTACHED + name: array for name, array in attached.items()}
    write_atomically(path, save(arrays, {"tercel": json.dumps(record)}))


class BundleFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Kept open, so that it stays readable when a newer best or an eviction removes its name.
        with self.faults_named():
            self._file = safe_open(path, "np")
            self.record: dict[str, Any] = json.loads(self._file.metadata()["tercel"])
            version = int(self.record["version"])
        if version > BUNDLE_VERSION:
            raise RunFailed(
                "newer_format", f"{path.name} comes from a newer Tercel; upgrade this one."
            )

    def weights(self) -> Arrays:
        with self.faults_named():
            names = [name for name in self._file.keys() if not name.startswith(ATTACHED)]  # noqa: SIM118
            return self._checked(
                {n: self._file.get_tensor(n) for n in names}, self.record["sha256"]
            )

    def attached_names(self, prefix: str = "") -> list[str]:
        with self.faults_named():
            return [name for name in self.record.get("attached", {}) if name.startswith(prefix)]

    def attached(self, name: str) -> np.ndarray:
        with self.faults_named():
            array = self._file.get_tensor(ATTACHED + name)
            return self._checked({name: array}, self.record["attached"][name])[name]

    def graph(self, precision: str) -> bytes:
        return self.attached(f"onnx/{precision}").tobytes()

    def digests(self, split: str) -> set[str]:
        """Of the samples that the model, or one that it started from, was trained or tested on."""
        if not self.attached_names(name := f"digests/{split}"):
            return set()
        return {row.tobytes().hex() for row in self.attached(name)}

    @contextmanager
    def faults_named(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise NotFound("bundle_missing", f"The model file {self.path.name} is gone.") from None
        except (MemoryError, RunFailed):
            raise
        except Exception as error:
            if isinstance(error, InvalidInput) and error.code in NEEDS_A_PACKAGE:
                raise
            raise RunFailed(
                "damaged_bundle",
                f"{self.path.name} is damaged or is no Tercel model ({error!s:.300}). Restore it "
                "from a backup, or train again.",
            ) from None

    def _checked(self, arrays: Arrays, checksum: str) -> Arrays:
        if _checksum(arrays) != checksum:
            raise ValueError("its contents do not match their checksum")
        return arrays


def packed_digests(digests: set[str]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(sorted(digests))), np.uint8).reshape(-1, 16)


def _checksum(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].ravel().data)
    return digest.hexdigest()

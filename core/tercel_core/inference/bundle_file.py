"""A bundle's file: safetensors, with a JSON record in its metadata. Reading it needs no torch.

A whole bundle has all its arrays. A split one, which `bundle_splitting` makes for the store, has
its backbone in parts beside it, and no weight a second time in its graphs.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from tercel_core.errors import InvalidInput, NotFound, RunFailed
from tercel_core.files import write_atomically
from tercel_core.inference.weight_forms import FORMS

WHOLE_VERSION, SPLIT_VERSION = 1, 2
PARTS_FOLDER = "parts"
# The prefix of arrays that are not weights. A weight's name never has a slash.
ATTACHED = "attached/"
OF_THE_TASK = "task/"
NEEDS_A_PACKAGE = ("unknown_task", "unknown_architecture")
Arrays = dict[str, np.ndarray]


def write_bundle(path: Path, record: dict[str, Any], weights: Arrays, attached: Arrays) -> None:
    checksums = {name: _checksum({name: array}) for name, array in attached.items()}
    record = {
        **record,
        "version": WHOLE_VERSION,
        "sha256": _checksum(weights),
        "attached": checksums,
    }
    write_atomically(path, bundle_bytes(record, weights, attached))


def bundle_bytes(record: dict[str, Any], weights: Arrays, attached: Arrays) -> bytes:
    arrays = weights | {ATTACHED + name: array for name, array in attached.items()}
    return save(arrays, {"tercel": json.dumps(record)})


def part_name(digest: str) -> str:
    """From the folder above a split bundle's own."""
    return f"{PARTS_FOLDER}/{digest}.safetensors"


class BundleFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Kept open, so that it stays readable when a newer best or an eviction removes its name.
        with self.faults_named():
            self._file = safe_open(path, "np")
            self.record: dict[str, Any] = json.loads(self._file.metadata()["tercel"])
            version = int(self.record["version"])
        if version > SPLIT_VERSION:
            raise RunFailed(
                "newer_format", f"{path.name} comes from a newer Tercel; upgrade this one."
            )
        self.is_split = version == SPLIT_VERSION

    def weights(self) -> Arrays:
        with self.faults_named():
            found = {name: self._weight(name) for name in self._places}
            return self._checked(found, self.record["sha256"])

    def whole(self) -> bytes:
        """The file as it was before it was split."""
        record = {key: value for key, value in self.record.items() if key not in ("parts", "cuts")}
        attached = {name: self.attached(name) for name in self.attached_names()}
        return bundle_bytes(record | {"version": WHOLE_VERSION}, self.weights(), attached)

    def attached_names(self, prefix: str = "") -> list[str]:
        with self.faults_named():
            return [name for name in self.record.get("attached", {}) if name.startswith(prefix)]

    def attached(self, name: str) -> np.ndarray:
        with self.faults_named():
            array = self._file.get_tensor(ATTACHED + name)
            if self.is_split and (cuts := self.record["cuts"].get(name)):
                array = self._with_weights(array, cuts)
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

    @cached_property
    def _places(self) -> dict[str, tuple[Any, str]]:
        """Each weight's file, and its name there."""
        names = [name for name in self._file.keys() if not name.startswith(ATTACHED)]  # noqa: SIM118
        places = {name: (self._file, name) for name in names}
        for prefix, digest in self.record["parts"].items() if self.is_split else ():
            part = safe_open(self.path.parent.parent / part_name(digest), "np")
            places |= {prefix + name: (part, name) for name in part.keys()}  # noqa: SIM118
        return places

    def _weight(self, name: str) -> np.ndarray:
        file, there = self._places[name]
        return np.asarray(file.get_tensor(there))

    def _with_weights(self, rest: np.ndarray, cuts: list[tuple[int, str, str]]) -> np.ndarray:
        pieces, start = [], 0
        for end, name, form in cuts:
            pieces += [rest[start:end], FORMS[form](self._weight(name)).ravel().view(np.uint8)]
            start = end
        return np.concatenate([*pieces, rest[start:]])

    def _checked(self, arrays: Arrays, expected: str) -> Arrays:
        if _checksum(arrays) != expected:
            raise ValueError("its contents do not match their checksum")
        return arrays


def packed_digests(digests: set[str]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(sorted(digests))), np.uint8).reshape(-1, 16)


def _checksum(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].ravel().data)
    return digest.hexdigest()

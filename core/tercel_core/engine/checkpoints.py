"""The states that a run can resume from."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from tercel_core.errors import RunFailed
from tercel_core.files import atomic_path, link_or_copy

CHECKPOINT_VERSION = 3
State = dict[str, Any]


class Checkpoints:
    """`last.pt`, the one before it, and `best.pt` and `epoch-N.pt` as further names for some."""

    def __init__(self, output: Path) -> None:
        self.folder = output / "checkpoints"
        self.last = self.folder / "last.pt"
        self.search = self.folder / "candidates.json"
        self.previous = self.folder / "previous.pt"

    def save(self, state: State, also_as: list[str]) -> None:
        if self.last.exists():
            link_or_copy(self.last, self.previous)
        # Through a file of our own, so that a full disk raises OSError.
        with atomic_path(self.last) as temporary, temporary.open("wb") as file:
            torch.save({"version": CHECKPOINT_VERSION, **state}, file)
        for name in also_as:
            link_or_copy(self.last, self.folder / f"{name}.pt")

    def newest_first(self) -> list[Path]:
        return [path for path in (self.last, self.previous) if path.exists()]


def load_state(path: Path) -> State:
    try:
        # torch.load skips the archive's checksums, and would accept flipped bits.
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise ValueError(f"wrong checksum in {member}")
        state: State = torch.load(path, map_location="cpu", weights_only=True)
        version = state["version"]
    except Exception as error:
        raise RunFailed("damaged_checkpoint", f"{path.name} cannot be loaded: {error}") from None
    if version > CHECKPOINT_VERSION:
        raise RunFailed("newer_format", f"{path.name} comes from a newer Tercel; upgrade this one.")
    return state


def random_state(device: torch.device) -> State:
    on_gpu = {"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    return {"cpu": torch.get_rng_state(), **on_gpu}


def set_random_state(state: State, device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)

"""What the segmentation readers give for each sample."""

from dataclasses import dataclass
from pathlib import Path

from tercel_core.data.decoding.cases import Stack
from tercel_core.data.decoding.regions import Drawing


@dataclass(frozen=True)
class Pair:
    image: Path | Stack
    mask: Path | Stack | Drawing
    mask_name: str

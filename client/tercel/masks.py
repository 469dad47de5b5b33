"""Writes the masks or heat maps of a prediction to files."""

import base64
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from tercel.shapes import Predictions

SUFFIXES = {"mask_png": ".png", "mask_nifti": ".nii.gz", "heat_png": ".png"}


def save_masks(answer: Predictions, files: Sequence[Path], folder: Path) -> None:
    """`scan.nii.gz` gives `scan_predicted.nii.gz`. A file that exists is never replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    predictions = answer["predictions"]
    if len(predictions) < len(files):  # A scan of several files is named after its first.
        files = [Path(prediction["filename"]) for prediction in predictions]
    for file, prediction in zip(files, predictions, strict=True):
        stem = f"{file.stem.removesuffix('.nii')}_predicted"
        for field, suffix in SUFFIXES.items():
            if isinstance(mask := prediction.get(field), str):
                paths = (folder / f"{stem}{f'_{n}' * (n > 1)}{suffix}" for n in count(1))
                free = next(path for path in paths if not path.exists())
                free.write_bytes(base64.b64decode(mask))

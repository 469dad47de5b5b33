"""Writes the masks, heat maps or drawn pictures of a prediction to files."""

import base64
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from tercel.shapes import Predictions
from tercel_core.errors import InvalidInput

SUFFIXES = {"mask_png": ".png", "mask_nifti": ".nii.gz", "heat_png": ".png"}


def save_masks(answer: Predictions, files: Sequence[Path], folder: Path) -> None:
    """`scan.nii.gz` gives `scan_predicted.nii.gz`. A file that exists is never replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    predictions = answer["predictions"]
    if len(predictions) < len(files):  # A scan of several files is named after its first.
        files = [Path(prediction["filename"]) for prediction in predictions]
    for file, prediction in zip(files, predictions, strict=True):
        for field, suffix in SUFFIXES.items():
            if isinstance(mask := prediction.get(field), str):
                _free_path(folder, file, "predicted", suffix).write_bytes(base64.b64decode(mask))


def save_drawn(answer: Predictions, files: Sequence[Path], folder: Path) -> None:
    """`leaf.png` gives `leaf_drawn.jpg`. It needs the service's package, for its decoders."""
    from tercel_core.data.decoding.images import read_picture
    from tercel_core.tasks.answer_drawing import draw_answer

    predictions = answer["predictions"]
    if len(predictions) < len(files) or any(each.get("mask_nifti") for each in predictions):
        raise InvalidInput("not_drawable", "Scans are not drawn. Save their masks with --masks.")
    folder.mkdir(parents=True, exist_ok=True)
    for file, prediction in zip(files, predictions, strict=True):
        if "error" not in prediction:
            picture = draw_answer(read_picture(file).image, dict(prediction))
            picture.save(_free_path(folder, file, "drawn", ".jpg"), quality=92)


def _free_path(folder: Path, file: Path, word: str, suffix: str) -> Path:
    stem = f"{file.stem.removesuffix('.nii')}_{word}"
    paths = (folder / f"{stem}{f'_{n}' * (n > 1)}{suffix}" for n in count(1))
    return next(path for path in paths if not path.exists())

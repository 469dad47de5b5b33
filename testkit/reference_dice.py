"""Scores the masks that /predict returns, with none of Tercel's code."""

import base64
import gzip
from io import BytesIO

import nibabel
import numpy as np
from PIL import Image


def png_mask(text):
    return np.asarray(Image.open(BytesIO(base64.b64decode(text))))


def nifti_mask(text):
    return nibabel.Nifti1Image.from_bytes(gzip.decompress(base64.b64decode(text)))


def mask_of(prediction: dict) -> np.ndarray:
    if prediction["mask_png"]:
        return png_mask(prediction["mask_png"])
    return np.asarray(nifti_mask(prediction["mask_nifti"]).dataobj)


def mean_dice(masks: list[np.ndarray], truths: list[np.ndarray], classes: int) -> float:
    by_class = []
    for label in range(1, classes):
        pairs = [(mask == label, truth == label) for mask, truth in zip(masks, truths, strict=True)]
        scores = [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs if a.any() or b.any()]
        by_class.append(np.mean(scores))
    return float(np.mean(by_class))

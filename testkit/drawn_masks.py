"""Segmentation data sets that are drawn, or rearranged from real ones."""

from pathlib import Path

import h5py
import nibabel
import numpy as np
from PIL import Image

GREYS = (60, 140, 220, 100, 180, 20, 250, 200, 120)


def blobs(shape, classes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Noisy 8-bit values and their mask: an ellipsoid of its own brightness for each class."""
    mask = np.zeros(shape, np.uint8)
    axes = np.ogrid[tuple(slice(side) for side in shape)]
    for label in range(1, classes):
        middle, radii = rng.uniform(0.25, 0.75, len(shape)), rng.uniform(0.15, 0.25, len(shape))
        terms = zip(axes, shape, middle, radii, strict=True)
        mask[sum((((at + 0.5) / n - m) / r).astype("f4") ** 2 for at, n, m, r in terms) < 1] = label
    noise = rng.integers(0, 6, shape, np.uint8)
    return np.array(GREYS, np.uint8)[mask] + noise, mask


def save_volume(path: Path, values: np.ndarray, affine=None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)


def save_image(path: Path, values, **options) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(values) if isinstance(values, np.ndarray) else values).save(path, **options)


def draw_volumes(folder: Path, count: int, shape=(20, 24, 16), classes=3, affine=None) -> Path:
    rng = np.random.default_rng(0)
    for number in range(count):
        values, mask = blobs(shape, classes, rng)
        scale = 10.0 ** (number % 4)
        save_volume(folder / f"images/case_{number}.nii.gz", values.astype("f4") * scale, affine)
        save_volume(folder / f"labels/case_{number}.nii.gz", mask, affine)
    return folder


def draw_images(folder: Path, count: int, shape=(32, 40), classes=3, colour=False) -> Path:
    rng = np.random.default_rng(0)
    for number in range(count):
        values, mask = blobs(shape, classes, rng)
        pixels = np.stack([values, 255 - values, values // 2], -1) if colour else values
        save_image(folder / f"images/{number}.png", pixels)
        save_image(folder / f"masks/{number}.png", mask)
    return folder


def volume_pairs(folder: Path) -> list[tuple[Path, Path]]:
    images = sorted((folder / "images").glob("*.nii.gz"))
    return [(path, label) for path in images if (label := folder / "labels" / path.name).exists()]


def as_synapse(source: Path, folder: Path, test_share: float = 0.15) -> Path:
    """NIfTI pairs as Synapse has them: scaled to 0..1, as training slices and test volumes."""
    for name in ("train_npz", "test_vol_h5", "lists"):
        (folder / name).mkdir(parents=True)
    pairs, train, test = volume_pairs(source), [], []
    held_out = np.random.default_rng(0).permutation(len(pairs))[: round(test_share * len(pairs))]
    for number, files in enumerate(pairs):
        image, label = (
            nibabel.load(file).get_fdata(dtype="f4").transpose(2, 0, 1) for file in files
        )
        low, high = np.percentile(image, [0.5, 99.5]).astype("f4")
        image, case = ((image - low) / (high - low)).clip(0, 1), f"case{number:04}"
        if number in held_out:
            with h5py.File(folder / f"test_vol_h5/{case}.npy.h5", "w") as file:
                file["image"], file["label"] = image, label
            test.append(case)
            continue
        for index in range(len(image)):
            train.append(f"{case}_slice{index:03}")
            np.savez(folder / f"train_npz/{train[-1]}.npz", image=image[index], label=label[index])
    (folder / "lists/train.txt").write_text("\n".join(train))
    (folder / "lists/test_vol.txt").write_text("\n".join(test))
    return folder

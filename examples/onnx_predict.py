"""Runs an exported ONNX model with nothing of Tercel, on 8-bit images or NIfTI volumes.

    python onnx_predict.py MODEL.onnx FILE... [--min-score S]

It prints a line of JSON for each file, and saves masks in the current folder.
It needs numpy, Pillow and onnxruntime, and for volumes nibabel.
"""

import argparse
import itertools
import json
import math
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

BILINEAR = Image.Resampling.BILINEAR
# The directions in which slices, rows and columns advance.
PLANES = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}


def picture(path, at_least=None):
    """Upright RGB over white, and its full size. A large JPEG is decoded at a reduced scale."""
    image = Image.open(path)
    is_sideways = image.getexif().get(0x0112, 1) > 4
    size = image.size[::-1] if is_sideways else image.size
    if at_least:
        image.draft(None, (at_least, at_least))
    image = ImageOps.exif_transpose(image).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"), size


def classify(run, about, path, min_score):
    image, _ = picture(path, 2 * about["image_size"])
    for side in about["resize"]:
        image = image.resize((side, side), BILINEAR)
    logits = run(np.asarray(image)[None])[0][0] / about["temperature"]
    score = float(1 / np.exp(logits - logits.max()).sum())
    label = about["classes"][logits.argmax()]
    return {"label": label, "score": score, "abstain": score < about["abstain_below"]}


def detect(run, about, path, min_score):
    side, tiled_size = about["image_size"], about.get("tiled_size") or 0
    image, size = picture(path, max(2 * side, tiled_size))
    if min(tiled_size, max(size)) > side:
        rules = about["tiles"]
        found = sorted(boxes_in_tiles(run, about, image, size), key=lambda entry: -entry[1])
        found = suppressed(found[: rules["most_to_merge"]], rules["merging_iou"])
        found = found[: rules["most_merged"]]
    else:
        found = boxes_in(run, about, image.resize(scaled(size, side), BILINEAR), size)
    return {
        "boxes": [
            {"label": about["classes"][label], "score": score}
            | dict(zip(("xmin", "ymin", "xmax", "ymax"), box.tolist(), strict=True))
            for label, score, box in found
            if score >= (about["thresholds"][label] if min_score is None else min_score)
        ]
    }


def scaled(size, longer_side):
    return tuple(max(1, round(side * (longer_side / max(size)))) for side in size)


def boxes_in(run, about, image, size):
    """Each label, score and box, the best first, as if the image had this size."""
    padding = [(0, -side % about["pad_to_multiple"]) for side in image.size[::-1]]
    pixels = np.pad(image, [*padding, (0, 0)], constant_values=about["pad_value"])
    scores, corners = (output[0] for output in run(pixels[None]))
    corners = (corners * np.tile(np.divide(size, image.size), 2)).clip(0, size * 2)
    ranked = np.argsort(-scores, axis=None, kind="stable")[: about["most_candidates"]]
    found = [
        (label, float(scores[cell, label]), corners[cell])
        for cell, label in zip(*np.unravel_index(ranked, scores.shape), strict=True)
        if scores[cell, label] >= about["least_score"]
        and (corners[cell, 2:] > corners[cell, :2]).all()
    ]
    kept = suppressed(found, about["suppression_iou"])[: about["most_boxes"]]
    if not about.get("voting_iou"):
        return kept
    return [(*best[:2], voted(best, found, about["voting_iou"])) for best in kept]


def voted(best, found, least_iou):
    """The mean of the boxes of its class that are like it, weighted by their squared scores."""
    scores, boxes = map(np.array, zip(*(f[1:] for f in found if f[0] == best[0]), strict=True))
    return np.average(boxes, 0, (ious(best[2], boxes) > least_iou) * scores**2)


def boxes_in_tiles(run, about, image, size):
    """From the finest level to the whole photo, the boxes that no seam cuts."""
    tile, rules, least_side = about["image_size"], about["tiles"], 0
    ratio = min(about["tiled_size"], max(size)) / tile
    steps = math.ceil(math.log2(ratio) / math.log2(rules["largest_level_step"]))
    for step in range(steps, -1, -1):
        finer = image.size
        image = image.resize(scaled(size, round(tile * ratio ** (step / steps))), BILINEAR)
        if step < steps:
            least_side = tile * rules["left_to_finer"] * max(image.size) / max(finer)
        starts = (tile_starts(side, tile, rules["overlap"]) for side in image.size[::-1])
        for top, left in itertools.product(*starts):
            window = left, top, min(left + tile, image.width), min(top + tile, image.height)
            part, is_seam = image.crop(window), np.not_equal(window, (0, 0, *image.size))
            for label, score, box in boxes_in(run, about, part, part.size):
                box = box + (left, top) * 2
                is_cut = (is_seam & (np.abs(box - window) < tile * rules["seam_margin"])).any()
                if not is_cut and max(box[2:] - box[:2]) >= least_side:
                    yield label, score, box * (size * 2) / (image.size * 2)


def tile_starts(length, tile, overlap):
    gaps = math.ceil(max(0, length - tile) / (tile * (1 - overlap)))
    return [0, *(n * (length - tile) // gaps for n in range(1, gaps + 1))]


def suppressed(found, most_iou):
    """Without the boxes that overlap a better one of their class."""
    kept, boxes_of = [], {}
    for label, score, box in found:
        if ious(box, boxes_of.setdefault(label, [])).max(initial=0) <= most_iou:
            boxes_of[label].append(box)
            kept.append((label, score, box))
    return kept


def ious(box, others):
    others = np.reshape(others, (-1, 4))
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared, areas = sides.clip(0).prod(1), (others[:, 2:] - others[:, :2]).prod(1)
    return shared / (areas + (box[2:] - box[:2]).prod() - shared)


def segment(run, about, path, min_score):
    if not about["takes_volumes"]:
        image, size = picture(path)
        _, rows, columns = grid_of((1, *size[::-1]), (1, 1, 1), about)
        image = image.convert("L" if about["channels"] == 1 else "RGB")
        values = np.atleast_3d(image.resize((columns, rows), BILINEAR)).transpose(2, 0, 1)[:, None]
        is_zscore = about["normalize"] == "zscore"
        logits = tiled(run, standardised(values) if is_zscore else values / 255, about)
        mask = resized(logits, (1, *size[::-1])).argmax(0)[0].astype(np.uint8)
        Image.fromarray(mask).save(target := f"{path.stem}.mask.png")
        return {"mask": target}
    import nibabel
    from nibabel import orientations

    scan = nibabel.load(path)
    stored = orientations.io_orientation(scan.affine)
    wanted = orientations.axcodes2ornt(PLANES[about["plane"] or "axial"])
    turn = orientations.ornt_transform(stored, wanted)
    values = scan.get_fdata(dtype="f4").reshape(*scan.shape[:3], -1)
    values = np.moveaxis(orientations.apply_orientation(values, turn), 3, 0)
    spacing = np.linalg.norm(scan.affine[:3, :3], axis=0)[np.argsort(turn[:, 0])]
    grid = (
        grid_of(values.shape[1:], spacing, about) if about["plane"] or about["image_size"] else None
    )
    inputs = np.stack([normalised(channel, about) for channel in values])
    logits = tiled(run, resized(inputs, grid or values.shape[1:], smooth=True), about)
    mask = resized(logits, values.shape[1:]).argmax(0).astype(np.uint8)
    mask = orientations.apply_orientation(mask, orientations.ornt_transform(wanted, stored))
    target = f"{path.name.partition('.')[0]}.mask.nii.gz"
    nibabel.save(nibabel.Nifti1Image(mask, scan.affine), target)
    return {"mask": target}


def grid_of(shape, spacing, about):
    if about["image_size"]:
        return shape[0], about["image_size"], about["image_size"]
    ratios = np.divide(spacing, (spacing[0], *about["spacing"])[-3:])
    sides = zip(shape, ratios, strict=True)
    return tuple(n if abs(ratio - 1) < 0.02 else max(1, round(n * ratio)) for n, ratio in sides)


def standardised(values):
    is_masked = 0.25 < (values == 0).mean() < 0.99
    sample = values[values != 0] if is_masked else values
    return (values - sample.mean()) / (sample.std() or 1)


def normalised(values, about):
    if about["normalize"] == "zscore":
        return standardised(values).clip(-20, 20)
    if values.min() >= 0 and values.max() <= 1:
        return values
    low, high = about["window"] or np.percentile(values, [0.5, 99.5])
    return ((values - low) / (high - low)).clip(0, 1)


def resized(values, shape, smooth=False):
    """Linearly, along the last three axes. `smooth` averages where a slice shrinks."""
    for axis, (have, want) in enumerate(zip(values.shape[1:], shape, strict=True), 1):
        if have != want:
            width = max(1, have / want) if smooth and axis > 1 else 1
            middles = (np.arange(want)[:, None] + 0.5) * have / want - 0.5
            weights = (1 - np.abs(np.arange(have) - middles) / width).clip(0).astype("f4")
            weights /= weights.sum(1, keepdims=True)
            values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
    return values


def tiled(run, values, about):
    """Logits for (channel, slice, row, column), from overlapping tiles that fade at their edges."""
    grid, context, patch = values.shape[1:], about["context_slices"], about["patch_size"]
    tile = [
        multiple * math.ceil(side / multiple) if size < side <= about["stretch"] * size else size
        for side, size, multiple in zip(grid[-len(patch) :], patch, about["multiples"], strict=True)
    ]
    tile = (1, *tile)[-3:]
    margins = [
        (math.ceil((t - n) / 2), (t - n) // 2) if t > n else (0, 0)
        for n, t in zip(grid, tile, strict=True)
    ]
    padded = np.pad(values, [(0, 0), *margins]).astype("f4")
    with_context = np.pad(padded, [(0, 0), (context, context), (0, 0), (0, 0)])
    fading = math.prod(np.ix_(*(1.05 - np.abs(np.linspace(-1, 1, side)) for side in tile)))
    total = np.zeros((len(about["classes"]), *padded.shape[1:]), "f4")
    weight = np.zeros(padded.shape[1:], "f4")
    starts = [
        range(n)
        if t == 1
        else np.linspace(0, n - t, math.ceil((n - t) / (t * (1 - about["overlap"]))) + 1)
        for n, t in zip(padded.shape[1:], tile, strict=True)
    ]
    for corner in itertools.product(*starts):
        slices, *plane = (slice(round(c), round(c) + t) for c, t in zip(corner, tile, strict=True))
        inputs = with_context[:, slices.start : slices.stop + 2 * context, *plane]
        inputs = inputs if about["dimensions"] == 3 else inputs.reshape(-1, *tile[1:])
        total[:, slices, *plane] += run(inputs[None])[0].reshape(-1, *tile) * fading
        weight[slices, *plane] += fading
    inside = (slice(before, before + n) for (before, _), n in zip(margins, grid, strict=True))
    return (total / weight)[:, *inside]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--min-score", type=float)
    given = parser.parse_args()
    session = onnxruntime.InferenceSession(given.model, providers=["CPUExecutionProvider"])
    about = json.loads(session.get_modelmeta().custom_metadata_map["tercel"])
    answer = {"classification": classify, "detection": detect, "segmentation": segment}

    def run(values):
        return session.run(None, {"input": np.ascontiguousarray(values)})

    for path in given.files:
        found = answer[about["task"]](run, about, path, given.min_score)
        print(json.dumps({"filename": str(path), **found}))


if __name__ == "__main__":
    main()

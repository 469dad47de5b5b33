"""An image with any task's answer drawn on it. Each answer is known by its fields. No torch."""

import base64
import zlib
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tercel_core.analysis.answers import Answer
from tercel_core.spec.instances import Instance
from tercel_core.tasks.drawing import INK, PAPER, Colour, with_heat
from tercel_core.tasks.outlines import class_colour, outlined, paint_instance

COLOURS = 24


def draw_answer(image: Image.Image, answer: Answer) -> Image.Image:
    """`image` is upright and at its full size, as the answer's coordinates are."""
    picture, words = image.convert("RGB"), ""
    match answer:
        case {"boxes": objects} | {"instances": objects}:
            for each in reversed(objects):
                _draw_object(picture, each)
        case {"mask_png": str(mask)}:
            indices = _decoded(mask)
            colours = {int(index): class_colour(index) for index in np.unique(indices) if index}
            picture = Image.fromarray(outlined(np.asarray(picture), indices, colours))
        case {"heat_png": heat, "anomalous": is_anomalous}:
            picture = with_heat(picture, _decoded(heat).astype(np.float32) / 255)
            words = f"{'anomalous' if is_anomalous else 'good'} {answer['score']:.3g}"
        case {"labels": tags}:
            words = ", ".join(map(_scored, tags)) or "no tag"
        case {"label": _, "score": _}:
            words = _scored(answer)
        case {"value": value}:
            words = f"{value:.4g}"
    if words:
        _write(picture, words, (0, 0), INK)
    return picture


def _draw_object(picture: Image.Image, found: Answer) -> None:
    colour = class_colour(1 + zlib.crc32(found["label"].encode()) % COLOURS)
    box, shape = [found[side] for side in ("xmin", "ymin", "xmax", "ymax")], picture.size[::-1]
    if "rle" in found:
        paint_instance(picture, Instance.decoded("", found["rle"], shape), shape, colour, 0)
    else:
        ImageDraw.Draw(picture).rectangle(box, None, colour, max(2, max(shape) // 400))
    if "rle" not in found or box[2] - box[0] > 4 * _letter_height(picture):  # Or cells are hidden.
        _write(picture, _scored(found), (box[0], box[1] - _letter_height(picture) - 2), colour)


def _write(picture: Image.Image, words: str, at: tuple[float, float], paper: Colour) -> None:
    font, words = ImageFont.load_default(_letter_height(picture)), " ".join(words.split())
    width, pen = font.getlength(words) + 4, ImageDraw.Draw(picture)
    left, top = max(0, min(at[0], picture.width - width)), max(0, at[1])
    pen.rectangle((left, top, left + width, top + _letter_height(picture) + 2), paper)
    pen.text((left + 2, top), words, PAPER, font)


def _letter_height(picture: Image.Image) -> int:
    return max(11, max(picture.size) // 60)


def _scored(found: Answer) -> str:
    return f"{found['label']} {found['score']:.2f}"


def _decoded(png: str) -> np.ndarray:
    return np.asarray(Image.open(BytesIO(base64.b64decode(png))))

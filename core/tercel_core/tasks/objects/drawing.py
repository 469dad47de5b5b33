"""Errors drawn boldly, and all that is right drawn faintly, so that they show among many boxes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont

from tercel_core.spec.results import BoxError
from tercel_core.tasks.drawing import GAP, INK, LINE, PAPER, Colour, draw_legend, wrap_legend
from tercel_core.tasks.objects.matching import Matches

SIDE, SUGGESTION_SIDE = 900, 512
NARROWEST = 480
CORRECT = (150, 220, 170)
COLOURS: dict[str, Colour] = {
    "missed": (70, 150, 255),
    "spurious": (255, 140, 0),
    "wrong_class": (255, 60, 220),
    "poorly_placed": (240, 228, 66),
    "duplicate": (255, 70, 70),
}
DASH = 7


def draw_matches(image: Image.Image, width: int, matches: Matches, title: str) -> Image.Image:
    """`width` is the image's in the boxes' pixels. Truth is dashed, and predictions are solid."""
    picture = muted(image)
    pen, scale = ImageDraw.Draw(picture), picture.width / width
    for box in matches.correct:
        pen.rectangle((box * scale).tolist(), outline=CORRECT)
    for error in matches.errors:
        if error.truth_box and error.kind != "duplicate":
            _dashed(pen, np.multiply(error.truth_box, scale), COLOURS[error.kind])
        if error.predicted_box:
            pen.rectangle(
                np.multiply(error.predicted_box, scale).tolist(), None, COLOURS[error.kind], 3
            )
    label_errors(picture, matches.errors, scale)
    return with_legend(picture, matches, title, "Dashed: truth. Solid: prediction.")


def muted(image: Image.Image) -> Image.Image:
    size = [max(1, round(side * SIDE / max(image.size))) for side in image.size]
    picture = ImageEnhance.Color(image.resize((size[0], size[1]))).enhance(0.5)
    return ImageEnhance.Brightness(picture).enhance(0.85)


def with_legend(picture: Image.Image, matches: Matches, title: str, key: str) -> Image.Image:
    font = ImageFont.load_default(14)
    counts = Counter[str](error.kind for error in matches.errors)
    entries = [(f"{counts[k]} {k.replace('_', ' ')}", c) for k, c in COLOURS.items() if counts[k]]
    sheet_width = max(NARROWEST, picture.width)
    lines = wrap_legend([*entries, (f"{len(matches.correct)} correct", CORRECT)], font, sheet_width)
    top = LINE + GAP
    sheet = Image.new(
        "RGB", (sheet_width, top + picture.height + LINE * (len(lines) + 1) + GAP), PAPER
    )
    sheet.paste(picture, (0, top))
    pen = ImageDraw.Draw(sheet)
    pen.text((GAP, GAP), " ".join(title.split()), INK, font)
    draw_legend(pen, lines, top + picture.height + GAP, font)
    pen.text((GAP, sheet.height - LINE), key, INK, font)
    return sheet


def draw_suggestion(
    image: Image.Image, width: int, given: np.ndarray, suggested: Sequence[float]
) -> Image.Image:
    """The surroundings of a suggested box, which is bold among the faint given ones."""
    corners = np.multiply(suggested, scale := image.width / width)
    sides = np.minimum(max(4 * (corners[2:] - corners[:2]).max(), max(image.size) / 3), image.size)
    start = ((corners[:2] + corners[2:] - sides) / 2).clip(0, image.size - sides)
    zoom = SUGGESTION_SIDE / sides.max()
    columns, rows = (max(1, round(side * zoom)) for side in sides)
    picture = image.resize((columns, rows), box=(*start, *np.minimum(start + sides, image.size)))
    pen = ImageDraw.Draw(picture)
    for box in (given * scale - np.tile(start, 2)) * zoom:
        pen.rectangle(box.tolist(), outline=CORRECT, width=2)
    box = (corners - np.tile(start, 2)) * zoom
    pen.rectangle((box + np.array([-1, -1, 1, 1])).tolist(), outline=PAPER, width=6)
    pen.rectangle(box.tolist(), outline=COLOURS["spurious"], width=4)
    return picture


def side_by_side(pictures: dict[str, np.ndarray], title: str) -> Image.Image:
    height, width = next(iter(pictures.values())).shape[:2]
    step, font = max(width, NARROWEST // len(pictures)) + GAP, ImageFont.load_default(14)
    sheet = Image.new("RGB", (len(pictures) * step + GAP, height + 2 * (LINE + GAP)), PAPER)
    pen = ImageDraw.Draw(sheet)
    pen.text((GAP, GAP), title, INK, font)
    for position, (name, pixels) in enumerate(pictures.items()):
        pen.text((GAP + position * step, GAP + LINE), name, INK, font)
        sheet.paste(Image.fromarray(pixels), (GAP + position * step, GAP + 2 * LINE))
    return sheet


def label_errors(picture: Image.Image, errors: list[BoxError], scale: float) -> None:
    """Labels that would cover others are left out; the colour still tells the kind."""
    pen, font, width = ImageDraw.Draw(picture), ImageFont.load_default(14), picture.width
    used: list[Sequence[float]] = []
    for error in sorted(errors, key=lambda error: error.kind != "wrong_class"):
        text = f"{error.prediction} {error.score:.2f}" if error.score else str(error.truth)
        text += f", is {error.truth}" if error.kind == "wrong_class" else ""
        left, top = np.multiply((error.predicted_box or error.truth_box or [])[:2], scale)
        length = font.getlength(text) + 4
        left, top = max(0, min(left, width - length)), max(0, top - 17)
        box = (left, top, left + length, top + 17)
        if not any(
            box[0] < b[2] and b[0] < box[2] and box[1] < b[3] and b[1] < box[3] for b in used
        ):
            used.append(box)
            pen.rectangle(box, COLOURS[error.kind])
            pen.text((left + 2, top), text, PAPER, font)


def _dashed(pen: ImageDraw.ImageDraw, box: np.ndarray, colour: Colour) -> None:
    left, top, right, bottom = box.tolist()
    pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=PAPER, width=3)
    for x in np.arange(left, right, 1.7 * DASH):
        for y in (top, bottom):
            pen.line((x, y, min(x + DASH, right), y), colour, 3)
    for y in np.arange(top, bottom, 1.7 * DASH):
        for x in (left, right):
            pen.line((x, y, x, min(y + DASH, bottom)), colour, 3)

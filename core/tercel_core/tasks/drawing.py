"""Pieces of the pictures that show mistakes."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.intensity import Range

Colour = tuple[int, ...]
Entry = tuple[str, Colour]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
PICTURE_SIDE = 384
GAP, LINE = 8, 22
PAPER, INK = (18, 18, 18), (235, 235, 235)
# From cold to hot; the image shows through the cold parts.
RAMP = np.array([(20, 10, 70), (150, 30, 110), (245, 110, 20), (255, 240, 120)], np.float32)


def fitted(image: Image.Image, side: int = PICTURE_SIDE) -> Image.Image:
    return (
        ImageOps.contain(image, (side, side)) if min(image.size) * side > max(image.size) else image
    )


def thumbnail(path: Path, intensity: Range | None) -> Image.Image:
    return fitted(read_picture(path, intensity, at_least=PICTURE_SIDE).image)


def wrap_legend(entries: list[Entry], font: Font, width: int) -> list[list[Entry]]:
    lines: list[list[Entry]] = []
    used: float = width
    for entry in entries:
        length = font.getlength(entry[0]) + 2 * LINE
        if used + length > width:
            lines.append([])
            used = 0
        lines[-1].append(entry)
        used += length
    return lines


def draw_legend(pen: ImageDraw.ImageDraw, lines: list[list[Entry]], top: int, font: Font) -> None:
    for line in lines:
        left: float = GAP
        for text, colour in line:
            pen.rectangle((left, top + 2, left + 13, top + 15), colour)
            pen.text((left + 19, top), " ".join(text.split()), INK, font)
            left += font.getlength(text) + 2 * LINE
        top += LINE


def with_heat(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """`heat` is from 0 to 1, at any size."""
    values = np.asarray(Image.fromarray(heat).resize(image.size, Image.Resampling.BILINEAR))
    stops = np.linspace(0, 1, len(RAMP))
    colours = np.stack([np.interp(values, stops, channel) for channel in RAMP.T], 2)
    grey, cover = np.asarray(image.convert("L"))[..., None], (0.35 + 0.35 * values)[..., None]
    return Image.fromarray((grey * (1 - cover) + colours * cover).astype(np.uint8))

"""Image, truth, prediction and their difference, side by side."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tercel_core.data.decoding.intensity import Range, to_bytes
from tercel_core.data.mask_coding import IGNORE
from tercel_core.tasks.drawing import (
    GAP,
    INK,
    LINE,
    PAPER,
    Entry,
    Font,
    draw_legend,
    wrap_legend,
)
from tercel_core.tasks.outlines import class_colour, outlined
from tercel_core.tasks.segmentation.preprocess import nearest, thinned

SIDE = 320
NARROWEST_PANEL = 140
# Blue against orange can be told apart with every common kind of colour blindness.
ERRORS = {"missed": (60, 140, 255), "extra": (255, 140, 0), "wrong class": (255, 60, 220)}
OPPOSITE = {"P": "A", "I": "S", "L": "R"}


def window_of(voxels: np.ndarray) -> Range | None:
    """The values to show as black and white. Bytes need none."""
    if voxels.dtype == np.uint8:
        return None
    low, high = np.percentile(thinned(voxels[0]).astype(np.float32), [0.2, 99.8])
    return low, high


def displayable(voxels: np.ndarray, index: int, window: Range | None = None) -> Image.Image:
    """One slice of (channel, slice, row, column), windowed by the whole volume's values."""
    values = voxels[:, index] if len(voxels) == 3 else voxels[:1, index]
    if window := window or window_of(voxels):
        is_photo = len(voxels) == 3 and voxels.shape[1] == 1
        values = to_bytes((values if is_photo else values[:1]).astype(np.float32), window)
    return Image.fromarray(values.transpose(1, 2, 0) if len(values) == 3 else values[0])


@dataclass(frozen=True)
class Panels:
    """One slice at the size at which it is drawn, which is all that a kept mistake holds."""

    image: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(
        cls,
        image: Image.Image,
        truth: np.ndarray,
        predicted: np.ndarray,
        spacing: tuple[float, ...],
    ) -> Self:
        extent = np.multiply(truth.shape, spacing)
        rows, columns = np.maximum(1, (extent * SIDE / extent.max()).round()).astype(int).tolist()
        shown = image.resize((columns, rows), Image.Resampling.BICUBIC).convert("RGB")
        return cls(np.asarray(shown), *(nearest(m, (rows, columns)) for m in (truth, predicted)))

    def draw(
        self, title: str, classes: list[str], dice: dict[int, float], edges: str = ""
    ) -> Image.Image:
        """`edges` names the directions at the bottom and at the right, as "PL" does."""
        rows, columns = self.truth.shape
        step, font = max(columns, NARROWEST_PANEL) + GAP, ImageFont.load_default(15)
        shown = {*np.unique(self.truth).tolist(), *np.unique(self.predicted).tolist(), *dice}
        colours = {index: class_colour(index) for index in sorted(shown - {0, IGNORE})}
        legend = [
            (classes[i][:40] + (f" (Dice {dice[i]:.2f})" if i in dice else ""), colour)
            for i, colour in colours.items()
        ]
        width = 4 * step + GAP
        lines: list[list[Entry]] = [*wrap_legend(legend, font, width), list(ERRORS.items())]
        sheet = Image.new("RGB", (width, rows + LINE * (2 + len(lines)) + 3 * GAP), PAPER)
        pen, top = ImageDraw.Draw(sheet), 2 * LINE + GAP
        pen.text((GAP, GAP), " ".join(title.split()), INK, font)
        pictures = {
            "Image": self.image,
            "Truth": outlined(self.image, self.truth, colours),
            "Prediction": outlined(self.image, self.predicted, colours),
            "Difference": self._difference(),
        }
        for position, (name, picture) in enumerate(pictures.items()):
            pen.text((GAP + position * step, GAP + LINE), name, INK, font)
            sheet.paste(Image.fromarray(picture), (GAP + position * step, top))
        if edges:
            _mark_directions(pen, edges, (GAP, top, GAP + columns, top + rows), font)
        draw_legend(pen, lines, top + rows + GAP, font)
        return sheet

    def _difference(self) -> np.ndarray:
        differs = (self.truth != self.predicted) & (self.truth != IGNORE)
        kinds = np.select([self.predicted == 0, self.truth == 0], [0, 1], 2)
        grey = (0.75 * self.image.mean(2, keepdims=True)).astype(np.uint8)
        marks = np.array(list(ERRORS.values()), np.uint8)[kinds]
        return np.asarray(np.where(differs[..., None], marks, grey))


def _mark_directions(
    pen: ImageDraw.ImageDraw, edges: str, box: tuple[int, ...], font: Font
) -> None:
    left, top, right, bottom = box
    across, down = (left + right) / 2, (top + bottom) / 2
    marks = {
        (across, bottom - 11): edges[0],
        (across, top + 11): OPPOSITE[edges[0]],
        (right - 9, down): edges[1],
        (left + 9, down): OPPOSITE[edges[1]],
    }
    for position, letter in marks.items():
        pen.text(position, letter, INK, font, "mm", stroke_width=2, stroke_fill=PAPER)

"""Many samples in one picture, with their labels drawn as they were read."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tercel_core.data.labelled import label_words
from tercel_core.data.mask_coding import IGNORE
from tercel_core.errors import TercelError
from tercel_core.runs.pictures import slice_of
from tercel_core.runs.reread import CheckedFiles
from tercel_core.spec.annotations import mask_of
from tercel_core.spec.instances import Instance
from tercel_core.spec.samples import IndexedSample
from tercel_core.tasks.drawing import GAP, INK, LINE, PAPER, Colour, Font, draw_legend, wrap_legend
from tercel_core.tasks.outlines import class_colour, outlined, paint_instance

SIDE, COLUMNS = 288, 6
GREY = (150, 150, 150)


def contact_sheet(files: CheckedFiles, samples: list[IndexedSample]) -> Image.Image:
    manifest, found = files.some([sample.number for sample in samples])
    # A mask's first class is its background, which gets no colour.
    first = 0 if any(sample.has_mask for sample in samples) else 1
    colours = {name: class_colour(i) for i, name in enumerate(manifest.classes, first) if i}
    tiles = []
    for sample in files.context.track("checking", samples, len(samples)):
        try:
            decoded = files.decode(found[sample.number], manifest, SIDE)
            if sample.regions is not None:
                shape = sample.height or 1, sample.width or 1
                decoded = replace(
                    decoded, mask=mask_of(sample.regions, shape, manifest.classes)[None]
                )
            tiles.append(_tile(*slice_of(decoded, sample.slice, SIDE), sample, colours))
        except (KeyError, TercelError):
            tiles.append(Image.new("RGB", (SIDE, SIDE // 4), PAPER))
            ImageDraw.Draw(tiles[-1]).text((GAP, GAP), "Changed since the check", INK)
    shown = {name for sample in samples if _is_drawn(sample) for name in sample.classes}
    legend = [(name[:40], colour) for name, colour in colours.items() if name in shown]
    return _laid_out(tiles, samples, legend)


def _tile(
    image: Image.Image, mask: Image.Image | None, sample: IndexedSample, colours: dict[str, Colour]
) -> Image.Image:
    scale = SIDE / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    tile = image.convert("RGB").resize(size)
    if mask:
        classes = np.asarray(mask.resize(size, Image.Resampling.NEAREST))
        present = np.unique(classes).tolist()
        by_index = {i: GREY if i == IGNORE else class_colour(i) for i in present if i}
        tile = Image.fromarray(outlined(np.asarray(tile), classes, by_index))
    for each in sample.instances or []:
        shape = each.rle.size
        if instance := Instance.decoded(each.label, dict(each.rle), shape):
            paint_instance(tile, instance, shape, colours[each.label], 1)
    pen, scale = ImageDraw.Draw(tile), tile.width / (sample.width or 1)
    for boxes, is_ignored in ((sample.ignored_boxes, True), (sample.boxes, False)):
        for box in boxes or []:
            corners = [scale * value for value in (box.xmin, box.ymin, box.xmax, box.ymax)]
            pen.rectangle(corners, outline=GREY if is_ignored else colours[box.label], width=2)
    return tile


def _laid_out(
    tiles: list[Image.Image], samples: list[IndexedSample], legend: list[tuple[str, Colour]]
) -> Image.Image:
    font, columns = ImageFont.load_default(14), min(COLUMNS, len(tiles))
    tallest = max(tile.height for tile in tiles)
    across, down = SIDE + GAP, tallest + 2 * LINE + GAP
    lines = wrap_legend(legend, font, width := columns * across + GAP)
    top = GAP + LINE * len(lines)
    sheet = Image.new("RGB", (width, top + math.ceil(len(tiles) / columns) * down), PAPER)
    pen = ImageDraw.Draw(sheet)
    draw_legend(pen, lines, GAP, font)
    for position, (tile, sample) in enumerate(zip(tiles, samples, strict=True)):
        x, y = GAP + position % columns * across, top + position // columns * down
        sheet.paste(tile, (x + (SIDE - tile.width) // 2, y + tallest - tile.height))
        pen.text((x, y + tallest + 4), _fitted(_caption(sample), font), INK, font)
        pen.text((x, y + tallest + LINE), _fitted(sample.sample, font), GREY, font)
    return sheet


def _is_drawn(sample: IndexedSample) -> bool:
    return bool(sample.has_mask or sample.boxes or sample.instances)


def _caption(sample: IndexedSample) -> str:
    whole = sample.value if sample.labels is None else tuple(sample.labels)
    label = sample.label if whole is None else label_words(whole)
    boxes = sample.boxes is not None and f"boxes: {len(sample.boxes)}"
    boxes = boxes or (sample.instances is not None and f"objects: {len(sample.instances)}")
    place = sample.slices and f"slice {sample.slice} of {sample.slices}"
    return ", ".join(part for part in (label, boxes, place, sample.split) if part)


def _fitted(text: str, font: Font) -> str:
    """Its middle gives way, as long names tend to differ at their ends."""
    whole = text = " ".join(text.split())
    kept = min(len(whole), 80) // 2
    while font.getlength(text) > SIDE and (kept := kept - 1):
        text = f"{whole[:kept]}...{whole[-kept:]}"
    return text

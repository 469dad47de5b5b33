"""An image with its marked fault, beside its heat map."""

import numpy as np
from PIL import Image

from tercel_core.data.manifest import Sample
from tercel_core.data.readers.classes.anomaly_folders import Part
from tercel_core.tasks.anomaly.heat import fault_mask
from tercel_core.tasks.anomaly.network import AnomalySettings
from tercel_core.tasks.drawing import GAP, PAPER, thumbnail, with_heat
from tercel_core.tasks.outlines import class_colour, outlined

# The distances that are drawn coldest and hottest, as shares of the threshold.
COLD, HOT = 0.6, 1.2


def draw_heat(
    sample: Sample[Part], distances: np.ndarray, settings: AnomalySettings
) -> Image.Image:
    """One scale for all images, so that a miss looks as cold as the model found it."""
    image = thumbnail(sample.path, settings.intensity)
    heat = with_heat(image, ((distances / settings.threshold - COLD) / (HOT - COLD)).clip(0, 1))
    if mask := sample.target.mask:
        marked = outlined(np.asarray(image), fault_mask(mask, image.size), {1: class_colour(1)})
        image = Image.fromarray(marked)
    is_wide = image.width > 1.5 * image.height
    corner = (0, image.height + GAP) if is_wide else (image.width + GAP, 0)
    sheet = Image.new("RGB", (corner[0] + image.width, corner[1] + image.height), PAPER)
    sheet.paste(image)
    sheet.paste(heat, corner)
    return sheet

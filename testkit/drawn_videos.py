from pathlib import Path

import numpy as np

from tercel_core.data.decoding.video import writing

COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}


def colour_at(seconds: float) -> str:
    return list(COLOURS)[int(seconds) % 3]


def draw_video(path: Path, seconds: int, rate: int = 10, size: tuple[int, int] = (64, 48)) -> Path:
    """Its colour changes each second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path, rate) as add:
        for number in range(seconds * rate):
            add(np.full((*size[::-1], 3), COLOURS[colour_at(number / rate)], np.uint8))
    return path

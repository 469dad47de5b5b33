"""Reads and writes videos one frame at a time, through the `video` extra."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tercel_core.errors import InvalidInput, RunFailed

# FFmpeg goes by content, and a playlist under a video's name would have it open other files.
CONTAINERS = "mov,matroska,avi,asf,mpeg,mpegts"
USUAL_RATE = 25.0
# A header's length is an estimate in some containers.
LEAST_SHARE_READ = 0.9


class Frame(NamedTuple):
    number: int
    seconds: float
    # Blue, green and red, upright.
    pixels: np.ndarray

    def as_file(self) -> bytes:
        return bytes(_opencv().imencode(".bmp", self.pixels)[1])


class Video:
    """It can be read once. With `per_second`, only each such interval's first frame is given."""

    def __init__(self, path: Path, per_second: float | None) -> None:
        cv2 = _opencv()
        os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = f"format_whitelist;{CONTAINERS}"
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise InvalidInput("unreadable_video", "it does not open as a video; convert it to MP4")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        own_rate = self._capture.get(cv2.CAP_PROP_FPS) or USUAL_RATE
        self._per_second, self.rate = per_second, min(own_rate, per_second or math.inf)
        self.stated_seconds = max(0.0, self._capture.get(cv2.CAP_PROP_FRAME_COUNT)) / own_rate
        self.read_seconds, self._frame_seconds = 0.0, 1 / own_rate

    @property
    def is_cut_short(self) -> bool:
        return bool(self.read_seconds < LEAST_SHARE_READ * self.stated_seconds)

    def frames(self, first: int = 0) -> Iterator[Frame]:
        """Those before frame `first` are decoded too, as seeking is not exact."""
        capture, position, taken = self._capture, _opencv().CAP_PROP_POS_MSEC, -1
        for number in count():
            if not capture.grab():
                break
            seconds = capture.get(position) / 1000
            self.read_seconds = max(self.read_seconds, seconds + self._frame_seconds)
            interval = math.floor(seconds * self._per_second + 1e-6) if self._per_second else number
            # Times may also jump back, where recordings were joined.
            is_due, taken = interval != taken, interval
            if is_due and number >= first and (pixels := capture.retrieve()[1]) is not None:
                yield Frame(number, round(seconds, 3), pixels)
        capture.release()


@contextmanager
def writing(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds an RGB frame. The path must end in .mp4."""
    cv2, writer, size = _opencv(), None, (0, 0)

    def add(pixels: np.ndarray) -> None:
        nonlocal writer, size
        if writer is None:  # The codec takes only even sides.
            size = max(2, pixels.shape[1] // 2 * 2), max(2, pixels.shape[0] // 2 * 2)
            writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        if not writer.isOpened():
            raise RunFailed("video_not_written", "The drawn copy cannot be begun. Leave out draw.")
        writer.write(cv2.cvtColor(cv2.resize(pixels, size), cv2.COLOR_RGB2BGR))

    try:
        yield add
    finally:
        if writer is not None:
            writer.release()
    if not cv2.VideoCapture(str(path), cv2.CAP_FFMPEG).grab():  # The writer reports no error.
        raise RunFailed("disk_full", "The drawn copy was cut off. Free some space, and resume.")


def _opencv() -> Any:
    try:
        import cv2
    except ImportError:
        raise InvalidInput(
            "missing_extra", "a video needs its decoder: pip install 'tercel[video]'"
        ) from None
    return cv2

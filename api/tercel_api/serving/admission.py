"""Bounds the predictions that wait, by their number, their bytes and the time that they need."""

from collections.abc import Iterator
from contextlib import contextmanager

from tercel_core.errors import Unavailable

# Above the first number, a request is admitted only while the expected wait is short.
ALWAYS_ADMITTED, MOST_ADMITTED = 32, 256
LONGEST_WAIT_SECONDS = 2.0
SMOOTHING = 0.1


class Admission:
    def __init__(self, lanes: int, most_bytes: int) -> None:
        self._lanes, self._most_bytes = lanes, most_bytes
        self._count = self._bytes = 0
        self._seconds_each = 0.1

    def require_room(self, size: int) -> None:
        wait = self._count * self._seconds_each / self._lanes
        is_long = self._count >= ALWAYS_ADMITTED and wait > LONGEST_WAIT_SECONDS
        is_heavy = self._count and self._bytes + size > self._most_bytes
        if is_long or is_heavy or self._count >= MOST_ADMITTED:
            raise Unavailable("overloaded", "Too many predictions are waiting. Try again shortly.")

    @contextmanager
    def place(self, size: int) -> Iterator[None]:
        """Taken before the upload is read, so that memory stays bounded."""
        self.require_room(size)
        self._count, self._bytes = self._count + 1, self._bytes + size
        try:
            yield
        finally:
            self._count, self._bytes = self._count - 1, self._bytes - size

    def note(self, seconds_each: float) -> None:
        self._seconds_each += SMOOTHING * (seconds_each - self._seconds_each)

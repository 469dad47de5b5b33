"""Bounds the predictions that wait, by their number, their bytes and the time that they need."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tercel_core.errors import Unavailable

# Above the first number, a request is admitted only while the expected wait is short.
ALWAYS_ADMITTED, MOST_ADMITTED = 32, 256
LONGEST_WAIT_SECONDS = 2.0
SMOOTHING = 0.1
# Bodies of up to the first share of the memory have the second in addition, so that large ones
# cannot shut them out.
SMALL_SHARE, RESERVED_SHARE = 1 / 64, 1 / 4


class Admission:
    """A request holds only the bytes that have arrived, and no place until all of them have."""

    def __init__(self, lanes: int, most_bytes: int) -> None:
        self._lanes, self._most_bytes = lanes, most_bytes
        self._count = self._bytes = 0
        self._seconds_each = 0.1

    def require_place(self) -> None:
        wait = self._count * self._seconds_each / self._lanes
        is_long = self._count >= ALWAYS_ADMITTED and wait > LONGEST_WAIT_SECONDS
        if is_long or self._count >= MOST_ADMITTED:
            raise _overloaded()

    @contextmanager
    def place(self) -> Iterator[None]:
        self.require_place()
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1

    @contextmanager
    def memory(self, announced: int) -> Iterator[Callable[[int], None]]:
        """Yields the function that counts each piece of a body."""
        self._require_memory(announced, announced)
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            self._require_memory(size, max(announced, held + size))
            held, self._bytes = held + size, self._bytes + size

        try:
            yield hold
        finally:
            self._bytes -= held

    def note(self, seconds_each: float) -> None:
        self._seconds_each += SMOOTHING * (seconds_each - self._seconds_each)

    def _require_memory(self, size: int, body_size: int) -> None:
        is_small = body_size <= SMALL_SHARE * self._most_bytes
        if size and self._bytes + size > self._most_bytes * (1 + RESERVED_SHARE * is_small):
            raise _overloaded()


def _overloaded() -> Unavailable:
    return Unavailable("overloaded", "Too many predictions are waiting. Try again shortly.")

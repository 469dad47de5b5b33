"""Waits for what a server does in its own time."""

import time


def eventually(find, seconds=420):
    """The limit only ends a hang. Jobs give way to the other tests, so they can take minutes."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found

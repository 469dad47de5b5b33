"""Waits for what a server does in its own time."""

import time


def eventually(find, seconds=420):
    """The limit only ends a hang. Jobs give way to the other tests, so they can take minutes."""
    began = time.monotonic()
    while not (found := find()):
        waited = time.monotonic() - began
        assert waited < seconds, "waited in vain"
        time.sleep(0.05 if waited < 0.5 else 0.2)  # Asking often would slow what is waited for.
    return found

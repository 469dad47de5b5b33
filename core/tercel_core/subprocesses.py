"""Child processes that end when their parent does, however the parent ends.

The parent holds the child's standard input open and never closes it; the kernel does.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tercel_core.watchdog import start_heartbeat

Child = subprocess.Popen[bytes]
WATCH_PARENT = "TERCEL_WATCH_PARENT"
SET_PARENT_DEATH_SIGNAL = 1


def start_child(module: str, *arguments: str, **options: Any) -> Child:
    """Run a module in a session of its own, so that Ctrl-C reaches only its supervisor."""
    environment = {**os.environ, **options.pop("env", {}), WATCH_PARENT: "1"}
    # -P keeps the current folder, often a data root, off the import path.
    command = [sys.executable, "-P", "-u", "-m", module, *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, env=environment, start_new_session=True, **options
    )


def kill_child(child: Child) -> None:
    """Kill a child, and all that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    if child.stdin:
        with suppress(BrokenPipeError):
            child.stdin.close()


def when_orphaned(action: Callable[[], object]) -> None:
    """In a process that `start_child` began, call `action` once the parent is gone."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        action()

    if os.environ.pop(WATCH_PARENT, None):
        threading.Thread(target=watch, name="parent watchdog", daemon=True).start()
        start_heartbeat()


def shut_down() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


def die_with_children() -> None:
    os.killpg(0, signal.SIGKILL)


def die_with_parent() -> None:
    """Have the kernel do it, which also works on a process that is frozen."""
    ctypes.CDLL(None).prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)

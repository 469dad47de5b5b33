"""Settings for every test, under tests/ and benchmarks/ alike."""

import gc
import os
import signal

import pytest

from testkit.environment import NO_TELEMETRY

os.environ.update(NO_TELEMETRY)
for name in [
    name for name in os.environ if name.startswith("TERCEL_") and name != "TERCEL_TEST_DATA"
]:
    del os.environ[name]
os.environ["TERCEL_SERVE_PRELOAD"] = "false"  # Most services here never predict.
# A shell starts a background command with Ctrl-C ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Longest first, so that no process is left working alone at the end.
SLOW_FOLDERS = ("benchmarks/", "tests/test_docs", "tests/dashboard/", "tests/service/")
# The fixtures and functions that start a service or a browser, or read real data.
SLOW_NAMES = {"tercel", "running_tercel", "local_service", "deployed", "watched_page", "real_data"}


def is_slow(item):
    """By its folder, its fixtures, or the functions that its module imports."""
    imported = [name for name, value in vars(item.module).items() if callable(value)]
    names = {*item.fixturenames, *imported}
    return item.nodeid.startswith(SLOW_FOLDERS) or not names.isdisjoint(SLOW_NAMES)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker("slow")
    items.sort(key=lambda item: [not item.nodeid.startswith(name) for name in SLOW_FOLDERS])


def pytest_collection_finish():
    gc.freeze()  # Or every full garbage collection would walk through all of torch's modules.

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

SLOW_FOLDERS = ("benchmarks/", "tests/test_docs", "tests/dashboard/", "tests/service/")
# What starts a service or a browser, or reads real data.
SLOW_NAMES = {
    "running_tercel",
    "local_service",
    "api_alone",
    "deployed",
    "watched_page",
    "real_data",
}
SHARED_SERVICE = "shared-service"
# These and the shared service's tests start first, so that no process ends up working alone.
LONGEST = (
    "tests/test_docs",
    *(f"tests/service/test_{name}" for name in ("recovery", "compose", "trackers")),
)


def is_slow(item):
    """By its folder, by what its module imports, or by what its fixtures are named or call."""
    fixtures = [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]
    called = [name for fixture in fixtures for name in fixture.__code__.co_names]
    names = {*vars(item.module), *item.fixturenames, *called}
    return item.nodeid.startswith(SLOW_FOLDERS) or not names.isdisjoint(SLOW_NAMES)


def group_of(item):
    """Tests of one group run in one process, so their fixtures are made once."""
    if item.nodeid.startswith("tests/service/") and "tercel" in item.fixturenames:
        return SHARED_SERVICE
    return item.parent.nodeid


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item):
            item.add_marker("slow")
        item.add_marker(pytest.mark.xdist_group(group_of(item)))

    def place(item):
        is_longest = [item.nodeid.startswith(name) for name in LONGEST]
        return group_of(item) == SHARED_SERVICE, *is_longest, item.nodeid.startswith(SLOW_FOLDERS)

    items.sort(key=place, reverse=True)


def pytest_collection_finish():
    gc.freeze()  # Or every full garbage collection would walk through all of torch's modules.

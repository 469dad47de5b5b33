"""Settings for every test, under tests/ and benchmarks/ alike."""

import os

from testkit.environment import NO_TELEMETRY

os.environ.update(NO_TELEMETRY)
for name in [
    name for name in os.environ if name.startswith("TERCEL_") and name != "TERCEL_TEST_DATA"
]:
    del os.environ[name]
os.environ["TERCEL_SERVE_PRELOAD"] = "false"  # Most services here never predict.


def pytest_collection_modifyitems(items):
    """The slow ones first, so that no process is left working alone at the end."""
    slow = ("benchmarks/", "tests/test_docs", "tests/dashboard/", "tests/service/")
    items.sort(key=lambda item: [not item.nodeid.startswith(name) for name in slow])

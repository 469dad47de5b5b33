"""The small, seeded versions of the scripts under `make acceptance` that check what no test does.

They run in this process and, where they can, share a service, as starting anew would take most
of their time.
"""

import importlib
import resource
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from benchmarks import common
from tercel import Client
from testkit.deployments import deployed
from testkit.environment import DATA
from testkit.programs import REPOSITORY

SOURCES = {
    ".".join(path.relative_to(REPOSITORY).with_suffix("").parts): path.read_text()
    for path in sorted(REPOSITORY.glob("benchmarks/*/**/[!_]*.py"))
}
# These are only imported. The named tests check as much as their small versions would.
COVERED = {
    "benchmarks.quality.bccd": "tests/service/test_detection.py",
    "benchmarks.quality.classification": "tests/service/test_end_to_end.py",
    "benchmarks.quality.cutouts": "tests/tasks/segmentation/test_training.py",
    "benchmarks.quality.fog": "tests/tasks/detection/test_dehazing.py",
    "benchmarks.quality.hippocampus": "tests/service/test_segmentation.py",
    "benchmarks.quality.labels": "tests/service/test_review.py",
    "benchmarks.quality.synapse": "tests/tasks/segmentation/test_synapse_recipe.py",
    "benchmarks.speed.large_inputs": "tests/tasks/segmentation/test_tiling.py",
    "benchmarks.speed.serving": "tests/service/test_predict.py",
}
SCRIPTS = [name for name, text in SOURCES.items() if "is_small(" in text and name not in COVERED]
ON_THEIR_OWN = [
    "benchmarks.reliability.faults",
    "benchmarks.reliability.installs",
    "benchmarks.reliability.data_limits",
    "benchmarks.speed.capacity",
    "benchmarks.speed.queue_scale",
]
# The one that reads the API's peak memory comes first, before the others have raised it.
SHARING = sorted(
    (name for name in SCRIPTS if name not in ON_THEIR_OWN),
    key=lambda name: not name.endswith("data_scale"),
)


def exit_code(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script, "--small"])
    monkeypatch.chdir(REPOSITORY)
    memory_limit = resource.getrlimit(resource.RLIMIT_DATA)
    with pytest.raises(SystemExit) as ending:
        importlib.import_module(script).main()
    assert resource.getrlimit(resource.RLIMIT_DATA) == memory_limit
    return ending.value.code


class TestOnTheirOwn:
    @pytest.mark.long
    @pytest.mark.parametrize("script", ON_THEIR_OWN)
    def test_the_small_version_passes(self, script, monkeypatch):
        assert exit_code(script, monkeypatch) == 0

    @pytest.mark.parametrize("module", SOURCES)
    def test_every_module_imports(self, module):
        """They use the core's inner names, which a refactoring may change."""
        assert importlib.import_module(module).__doc__


@pytest.mark.long
class TestOnOneService:
    @pytest.fixture(scope="class")
    @classmethod
    def shared(cls):
        roots = [Path(tempfile.gettempdir()), DATA]
        with deployed("embedded", roots, workers=1) as at, Client(str(at.http.base_url)) as client:
            (api,) = at.processes("tercel_api")
            yield at, common.Stack(client, at.http, api.parent(), at.service.settings.home)

    @pytest.mark.parametrize("script", SHARING)
    def test_the_small_version_passes(self, script, shared, monkeypatch):
        at, stack = shared
        monkeypatch.setattr(common, "fresh_stack", lambda *roots: nullcontext(stack))
        monkeypatch.setattr(f"{script}.deployed", lambda *_, **__: nullcontext(at), raising=False)
        assert exit_code(script, monkeypatch) == 0

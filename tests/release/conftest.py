import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tercel import Client
from tercel.local import local_service
from tests.release.seeded import cpu_context
from tests.release.serving import environment
from tests.release.stored import recorded, unpack


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The folder with the release's data, weights, home, bundles, backup and notebooks."""
    return unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def home():
    """The token, and the ids of the jobs and data sets, by what they stand for."""
    return recorded("home")


@pytest.fixture(scope="module")
def client(stored, home):
    """Of today's service, on the release's home."""
    settings = environment(stored, stored / "home")
    with (
        local_service(stored / "home", [stored / "data"], env=settings) as service,
        Client(service.url, home["token"]) as client,
    ):
        yield client


@dataclass
class Notebook:
    """An output folder of the release's `train`, which was interrupted after `step`."""

    spec: dict
    step: int
    # Of the same run when it is not interrupted, by split and step.
    losses: dict
    output: Path
    weights: Path

    def context(self, listener):
        return cpu_context(self.output, listener, self.weights)


@pytest.fixture(params=["classification", "detection", "segmentation"])
def notebook(request, stored, tmp_path):
    """A fresh copy for each task. The detector has yet to be validated, and so has no bundle."""
    output = shutil.copytree(stored / "notebooks" / request.param, tmp_path / "run")
    record = recorded("notebooks", stored)[request.param]
    return Notebook(**record, output=output, weights=stored / "weights")

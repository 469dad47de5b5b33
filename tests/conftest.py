"""Imports none of the service, so that the CUDA tests run where only the core's libraries are."""

import pytest
from hypothesis import settings

from testkit.environment import DATA
from testkit.programs import program
from tests.support.data import paint_classes
from tests.support.missing import lacks

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        lacks(f"the real data sets at {DATA}; set TERCEL_TEST_DATA")
    return DATA


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """The data root that all test services share."""
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="session")
def colours(root):
    """Three easy classes with given splits, and one validation image under the wrong label."""
    folder = root / "colours"
    for seed, (split, count) in enumerate({"train": 16, "val": 6, "test": 5}.items()):
        paint_classes(folder / split, count, seed=seed)
    (folder / "val/red/0.png").rename(folder / "val/blue/really red.png")
    return folder


@pytest.fixture(scope="session")
def weights_folder(tmp_path_factory):
    from tests.support.tiny_backbones import save_tiny_weights

    return save_tiny_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def postgres():
    from testkit.postgres import running_postgres

    if not program("initdb"):
        lacks("PostgreSQL's server programs")
    with running_postgres() as new_database:
        yield new_database

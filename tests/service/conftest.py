import pytest

from tests.support.data import quick_spec
from tests.support.service import running_tercel


@pytest.fixture(scope="session")
def tercel(tmp_path_factory, root, weights_folder):
    settings = {
        "TERCEL_WEIGHTS_DIR": str(weights_folder),
        "TERCEL_CHECKPOINT_SECONDS": "0.5",
        "TERCEL_MAX_UPLOAD_MB": "20",
    }
    with running_tercel(tmp_path_factory.mktemp("home"), root, **settings) as service:
        yield service


@pytest.fixture(scope="session")
def trained(tercel, colours):
    return tercel.succeed(quick_spec(colours, name="shared", train={"epochs": 10}))


@pytest.fixture
def endless(colours):
    return quick_spec(
        colours, name="endless", train={"epochs": 10**6, "eval_interval": 5, "warmup": 0}
    )

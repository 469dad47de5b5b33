import socket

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
    with socket.socket() as refusing:
        # wandb finds neither a key nor a server, whatever the developer has set up.
        refusing.bind(("127.0.0.1", 0))
        settings |= {
            "WANDB_BASE_URL": f"http://127.0.0.1:{refusing.getsockname()[1]}",
            "WANDB_API_KEY": "",
            "HOME": str(home := tmp_path_factory.mktemp("home")),
        }
        with running_tercel(home, root, **settings) as service:
            yield service


@pytest.fixture(autouse=True)
def cancel_leftover_jobs(request):
    """An endless job that a failed test leaves behind would block every later test."""
    shared = request.getfixturevalue("tercel") if "tercel" in request.fixturenames else None
    yield
    for status in ("queued", "running") if shared else ():
        for job in shared.items("/jobs", status=status):
            if job["name"] == "endless":
                shared.post(f"/jobs/{job['id']}/cancel")


@pytest.fixture(scope="session")
def trained(tercel, colours):
    return tercel.succeed(quick_spec(colours, name="shared", train={"epochs": 10}))


@pytest.fixture
def endless(colours):
    return quick_spec(
        colours, name="endless", train={"epochs": 10**6, "eval_interval": 5, "warmup": 0}
    )

import socket

import pytest

from testkit.drawn_masks import draw_volumes
from tests.support.data import quick_spec
from tests.support.masks import mask_spec
from tests.support.reviewing import Corrections, job_with_missing_boxes, job_with_wrong_labels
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


@pytest.fixture(scope="session")
def volume_job(tercel, root):
    folder = draw_volumes(root / "organs", 14)
    (folder / "labels/case_0.nii.gz").unlink()
    mirrors = {"wandb": {"mode": "offline"}, "tensorboard": True}
    train, classes = {"preview_interval": 40}, ["background", "liver", "spleen"]
    return tercel.succeed(
        mask_spec(folder, train=train, classes=classes, trackers=mirrors, require={"hd95": 9})
    )


@pytest.fixture
def endless(colours):
    return quick_spec(
        colours, name="endless", train={"epochs": 10**6, "eval_interval": 5, "warmup": 0}
    )


@pytest.fixture(scope="session")
def _label_review(tercel, root):
    return Corrections(tercel, job_with_wrong_labels(tercel, root / "slips"))


@pytest.fixture(scope="session")
def _box_review(tercel, root):
    return Corrections(tercel, job_with_missing_boxes(tercel, root / "unboxed"))


@pytest.fixture
def label_review(_label_review):
    """A classifier's corrections, of which none holds yet."""
    _label_review.clear()
    return _label_review


@pytest.fixture
def box_review(_box_review):
    _box_review.clear()
    return _box_review


@pytest.fixture(scope="session")
def _three_versions(tercel, trained):
    bundle = tercel.get("/models/shared/versions/1/export?format=bundle").content
    for _ in range(3):
        tercel.post("/models/import?name=thrice", files={"file": bundle}).raise_for_status()


@pytest.fixture
def promoted(tercel, _three_versions):
    """The path of a model whose last champions were versions 1, 2 and 3."""
    for version in (1, 2, 3):
        tercel.post("/models/thrice/promote", json={"version": version}).raise_for_status()
    return "/models/thrice"

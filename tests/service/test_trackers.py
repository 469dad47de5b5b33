import socket
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from tests.support import trackers
from tests.support.data import quick_spec
from tests.support.service import running_tercel

pytestmark = pytest.mark.long

KEY = "0123456789" * 4


@pytest.fixture(scope="module")
def mirrored(tercel, colours):
    wanted = {"wandb": {"mode": "offline"}, "tensorboard": True}
    job = tercel.succeed(quick_spec(colours, name="mirrored", trackers=wanted))
    states = trackers.wait_for_state(tercel, job["id"], 2, "finished")
    rows = tercel.items(f"/jobs/{job['id']}/metrics")
    losses = [
        (row["step"], pytest.approx(row["values"]["loss"])) for row in rows if row["split"] == "val"
    ]
    return job, losses, {name: Path(state["location"]) for name, state in states.items()}


def test_wandb_gets_metrics_config_and_captioned_pictures(mirrored):
    job, losses, folders = mirrored
    history = trackers.wandb_history(folders["wandb"])
    assert [(row["step"], row["val/loss"]) for row in history if "val/loss" in row] == losses
    config = {}
    for record in trackers.wandb_records(folders["wandb"]):
        config |= trackers.wandb_values(record.config.update)
    assert config["train"] == job["spec"]["train"]
    shown = [row for row in history if "bad_cases.captions" in row][-1]
    assert "really red.png: predicted red" in shown["bad_cases.captions"][0]
    assert Image.open(folders["wandb"] / "files" / shown["bad_cases.filenames"][0]).width > 0


def test_tensorboard_gets_metrics_and_pictures(mirrored, tercel):
    job, losses, folders = mirrored
    events = trackers.tensorboard_events(folders["tensorboard"])
    assert [(event.step, event.value) for event in events.Scalars("val/loss")] == losses
    picture = events.Images("bad_cases/01")[-1].encoded_image_string
    name = f"attempt-1/bad-cases/step-{job['best']['step']}/01.jpg"
    assert picture == tercel.get(f"/jobs/{job['id']}/artifacts/{name}").content
    assert Image.open(BytesIO(picture)).format == "JPEG"


def only_warns(tercel, colours):
    job = tercel.succeed(
        quick_spec(colours, name="warned", train={"epochs": 1}, trackers=["wandb"])
    )
    trackers.wait_for_state(tercel, job["id"], 1, "failed")
    job = tercel.job(job["id"])
    assert (job["status"], [w["code"] for w in job["warnings"]]) == (
        "succeeded",
        ["tracker_failed"],
    )
    assert KEY not in job["warnings"][0]["detail"]


def test_wandb_without_a_key_is_only_a_warning(tercel, colours):
    only_warns(tercel, colours)


@pytest.mark.long
def test_a_wandb_that_is_down_or_hangs_is_only_a_warning(tmp_path, root, colours):
    with socket.socket() as stand_in:
        stand_in.bind(("127.0.0.1", 0))
        settings = {
            "WANDB_BASE_URL": f"http://127.0.0.1:{stand_in.getsockname()[1]}",
            "WANDB_API_KEY": KEY,
            "HOME": str(tmp_path),
            "TERCEL_TRACKER_TIMEOUT_SECONDS": "12",
        }
        with running_tercel(tmp_path, root, **settings) as tercel:
            only_warns(tercel, colours)
            stand_in.listen()
            only_warns(tercel, colours)

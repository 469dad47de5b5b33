from io import BytesIO

import nibabel
import pytest
from PIL import Image

from testkit.drawn_masks import draw_volumes
from tests.support import trackers
from tests.support.masks import dice, mask_spec
from tests.support.service import problem


@pytest.fixture(scope="module")
def folder(root):
    folder = draw_volumes(root / "organs", 14)
    (folder / "labels/case_0.nii.gz").unlink()
    return folder


@pytest.fixture(scope="module")
def job(tercel, folder):
    mirrors = {"wandb": {"mode": "offline"}, "tensorboard": True}
    train, classes = {"preview_interval": 40}, ["background", "liver", "spleen"]
    return tercel.succeed(
        mask_spec(folder, train=train, classes=classes, trackers=mirrors, require={"hd95": 9})
    )


def test_the_task_is_inferred_and_the_job_explains_itself(tercel, job):
    assert (job["task"], job["best"]["metric"]) == ("segmentation", "dice")
    assert job["warnings"][0]["samples"] == ["images/case_0.nii.gz"]
    assert job["metrics"]["test"]["per_class"].keys() == {"liver", "spleen"}
    assert {"cross_entropy", "dice_loss"} <= job["metrics"]["train"].keys()
    worst = job["bad_cases"][0]
    assert worst["failed_class"] in worst["dice"]
    assert Image.open(BytesIO(tercel.get(worst["image_url"]).content)).width > 1000


def test_an_evaluation_gives_the_jobs_scores(tercel, job, folder):
    spec = {
        "kind": "evaluate",
        "model": "organs",
        "dataset": {"path": str(folder)},
        "split": "test",
    }
    assert tercel.succeed(spec)["metrics"]["test"] == job["metrics"]["test"]


def test_the_command_saves_masks(tercel, job, folder, tmp_path):
    tercel.command("predict", "organs", folder / "images/case_1.nii.gz", "--masks", tmp_path)
    mask = nibabel.load(tmp_path / "case_1_predicted.nii.gz").get_fdata()
    assert dice(mask > 0, nibabel.load(folder / "labels/case_1.nii.gz").get_fdata() > 0) > 0.8
    assert " for liver" in tercel.command("jobs", job["id"]).stdout


def test_what_is_no_volume_is_refused(tercel, job, colours):
    assert problem(tercel.predict("organs", colours / "test/red/0.png"), 422) == "wrong_input_kind"
    assert (
        problem(tercel.post("/predict?model=organs", content=b"\x1f\x8b?"), 422)
        == "unreadable_volume"
    )


def test_previews_reach_both_trackers(tercel, job):
    states = trackers.wait_for_state(tercel, job["id"], 2, "finished")
    shown = trackers.tensorboard_events(states["tensorboard"]["location"]).Images("preview/01")
    history = trackers.wandb_history(states["wandb"]["location"])
    assert [image.step for image in shown] == [40, 80]
    assert [row["step"] for row in history if "preview.filenames" in row] == [40, 80]

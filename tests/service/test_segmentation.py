from io import BytesIO
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from tercel import Client
from tercel.masks import save_masks
from testkit.reference_dice import nifti_mask, png_mask
from tests.support import scans, trackers
from tests.support.masks import dice
from tests.support.service import problem

pytestmark = pytest.mark.long


@pytest.fixture
def job(volume_job):
    return volume_job


@pytest.fixture
def folder(job):
    return Path(job["spec"]["dataset"]["path"])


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


def test_a_dicom_series_gets_one_answer_with_its_nifti_twins_mask(tercel, job, folder, tmp_path):
    drawn = nibabel.load(folder / "images/case_4.nii.gz")
    twin = nibabel.Nifti1Image(drawn.get_fdata().round().astype("i2"), drawn.affine)
    slices = scans.series(twin.as_reoriented([[2, -1], [0, 1], [1, -1]]))
    series = {f"IM{7 * n % len(slices)}": content for n, content in enumerate(slices)}
    others = {
        "a.nii": twin.to_bytes(),
        "b.zip": scans.zipped(series),
        "c.nrrd": scans.as_nrrd(twin),
    }
    scans.write(tmp_path, series | others | {"d.mhd": scans.as_metaimage(twin, "a.nii")[0]})
    first, *rest = sorted(series)
    names = ["a.nii", first, "b.zip", *rest, "d.mhd", "c.nrrd"]
    answers = tercel.predict("organs", *(tmp_path / name for name in names)).json()["predictions"]
    assert [answer["filename"] for answer in answers] == [*names[:3], *names[-2:]]
    assert [answer.get("files") for answer in answers] == [None, sorted(series), None, None, None]
    assert "send a .mha" in answers.pop(3)["error"]["detail"]
    masks = [nibabel.as_closest_canonical(nifti_mask(answer["mask_nifti"])) for answer in answers]
    assert masks[0].get_fdata().any()
    assert all(np.array_equal(mask.dataobj, masks[0].dataobj) for mask in masks)
    assert all(np.allclose(mask.affine, masks[0].affine) for mask in masks)
    gapped = [tmp_path / name for name in series if name != "IM7"]
    assert problem(tercel.predict("organs", *gapped), 422) == "irregular_series"


@pytest.mark.parametrize("seed", [None, 0])
def test_the_client_sends_a_long_series_whole(tercel, job, tmp_path, seed):
    slices = scans.series(nibabel.Nifti1Image(np.zeros((8, 8, 70), "i2"), np.eye(4)))
    order = range(70) if seed is None else np.random.default_rng(seed).permutation(70)
    scans.write(tmp_path, {f"{n}.dcm": content for n, content in enumerate(slices)})
    paths = [tmp_path / f"{n}.dcm" for n in order]
    save_masks(Client(tercel.url).predict("organs", paths), paths, tmp_path / "out")
    assert [nibabel.load(path).shape for path in (tmp_path / "out").iterdir()] == [(8, 8, 70)]


def test_a_bad_case_has_every_slice_of_its_truth(tercel, job, folder):
    worst = job["bad_cases"][0]
    layers = tercel.get(worst["layers_url"]).json()
    truth = nibabel.load(folder / worst["sample"].replace("images", "labels")).get_fdata()
    shown = np.stack([png_mask(each["truth_png"]) for each in layers["slices"]])
    assert np.array_equal(shown, truth[::-1, ::-1].T)  # Front at the top, and right at the left.
    assert layers["slices"][layers["opens_at"]]["number"] == worst["slice"]
    assert problem(tercel.get(f"/jobs/{job['id']}/layers/999"), 404) == "artifact_not_found"


def test_the_preview_of_a_series_has_its_slices_under_its_mask(tercel, job, folder, tmp_path):
    drawn = nibabel.load(folder / "images/case_4.nii.gz")
    scans.write(tmp_path, {f"{n}.dcm": content for n, content in enumerate(scans.series(drawn))})
    (answer,) = tercel.predict("organs", *tmp_path.iterdir(), preview=True).json()["predictions"]
    image, mask = (
        np.stack([png_mask(each[layer]) for each in answer["preview"]["slices"]])
        for layer in ("image_jpeg", "prediction_png")
    )
    assert np.array_equal(mask, nifti_mask(answer["mask_nifti"]).get_fdata()[::-1, ::-1].T)
    assert np.corrcoef(image.ravel(), drawn.get_fdata()[::-1, ::-1].T.ravel())[0, 1] > 0.99
    assert answer["preview"]["areas"]["liver"] == (mask == 1).mean() > 0

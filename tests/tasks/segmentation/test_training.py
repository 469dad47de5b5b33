import json
import shutil

import nibabel
import numpy as np
import pytest
from PIL import Image

from tercel_core.errors import Interrupted
from tercel_core.inference.predictor import Predictor
from tercel_core.runs.evaluate import evaluate
from testkit.drawn_masks import blobs, draw_images, draw_volumes, save_image
from testkit.reference_dice import nifti_mask, png_mask
from tests.support.data import encoded
from tests.support.masks import dice, mask_spec
from tests.support.runs import Run, same_weights

OBLIQUE = np.array([[0, -1.0, 0.05, 9], [1.2, 0, 0, -4], [0, 0.05, -2.0, 7], [0, 0, 0, 1]])
HARDWARE = [
    ("cpu", "auto"),
    *(pytest.param("cuda", p, marks=pytest.mark.cuda) for p in ("auto", "fp16")),
]


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    return draw_volumes(tmp_path_factory.mktemp("volumes"), 14, affine=OBLIQUE)


@pytest.fixture(scope="module")
def grey(tmp_path_factory):
    folder = draw_images(tmp_path_factory.mktemp("grey"), 20)
    spec = mask_spec(folder, classes=["ground", "dim", "bright"])
    return folder, Run(tmp_path_factory.mktemp("run")).train(spec).result


def answer(bundle, source):
    return Predictor(bundle).predict([("file", source)])[0]


def evaluated(bundle, folder):
    run = Run(folder / ".out")
    spec = {"kind": "evaluate", "model": "m", "dataset": {"path": str(folder)}}
    return evaluate(spec, bundle, run.context).scores, run.warnings()


@pytest.mark.parametrize(("device", "precision"), HARDWARE)
@pytest.mark.parametrize(
    ("network", "train"),
    [
        ({"dimensions": 3}, {"patch_size": [8, 16, 16], "epochs": 12}),
        ({"dimensions": 2, "context_slices": 1}, {"spacing": [0.8, 0.8], "epochs": 6}),
        ({"backbone": "test_resnet"}, {"image_size": 64, "epochs": 6}),
    ],
)
def test_each_network_learns_volumes_and_serves_the_masks_that_it_was_scored_on(
    volumes, tmp_path, network, train, device, precision
):
    spec = mask_spec(volumes, network, {**train, "precision": precision, "batch_size": 8})
    result = Run(tmp_path, device=device).train(spec).result
    assert (result.test["dice"] > 0.7, result.test["hd95_unit"]) == (True, "mm")
    scores = []
    for sample in result.manifest.of("test"):
        mask, truth = (
            nifti_mask(answer(result.bundle, sample.path).mask_nifti),
            nibabel.load(sample.target.pair.mask),
        )
        assert np.array_equal(mask.affine, truth.affine)
        scores += [dice(mask.get_fdata() == label, truth.get_fdata() == label) for label in (1, 2)]
    assert np.mean(scores) == pytest.approx(result.test["dice"], abs=1e-3)


def test_a_large_image_is_tiled_at_the_scale_that_the_model_knows(grey):
    values, truth = (
        np.tile(array, (5, 4))[:150] for array in blobs((32, 40), 3, np.random.default_rng(9))
    )
    mask = png_mask(answer(grey[1].bundle, encoded(Image.fromarray(values))).mask_png)
    assert mask.shape == (150, 160)
    assert dice(mask == 2, truth == 2) > 0.9


def test_a_photos_mask_is_upright_and_of_its_own_size(tmp_path):
    result = (
        Run(tmp_path / "out")
        .train(mask_spec(draw_images(tmp_path / "data", 20, colour=True)))
        .result
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    photo, truth = (
        Image.open(tmp_path / f"data/{part}/0.png").resize((200, 96), 0)
        for part in ("images", "masks")
    )
    found = answer(result.bundle, encoded(photo.transpose(Image.Transpose.ROTATE_90), exif=exif))
    assert (found.width, found.height) == (200, 96)
    assert dice(png_mask(found.mask_png) > 0, np.asarray(truth) > 0) > 0.85
    assert (
        answer(result.bundle, draw_volumes(tmp_path, 1) / "images/case_0.nii.gz").error.code
        == "wrong_input_kind"
    )


def test_evaluation_matches_classes_by_name_whatever_their_values(grey, tmp_path):
    folder, result = grey
    expected, _ = evaluated(result.bundle, shutil.copytree(folder, tmp_path / "same"))
    other = shutil.copytree(folder, tmp_path / "other")
    for path in (other / "masks").iterdir():
        save_image(path, np.array([0, 2, 1], "u1")[np.asarray(Image.open(path))])
    (other / "dataset.json").write_text(json.dumps({"labels": {"none": 0, "bright": 1, "dim": 2}}))
    assert evaluated(result.bundle, other)[0] == expected
    (other / "dataset.json").write_text(json.dumps({"labels": {"none": 0, "bright": 1, "pale": 2}}))
    scores, warnings = evaluated(result.bundle, other)
    assert "pale" in warnings["unknown_classes"]
    assert scores["per_class"]["bright"]["dice"] >= expected["per_class"]["bright"]["dice"]


def test_an_interrupted_run_resumes_to_the_same_weights(grey, tmp_path):
    def interrupt(run, event):
        if event.type == "metrics" and event.step >= 30:
            run.context.interrupt.set()

    with pytest.raises(Interrupted):
        Run(tmp_path, interrupt).train(grey[1].spec)
    resumed = Run(tmp_path).train(grey[1].spec)
    assert same_weights(
        resumed.served_weights(), Predictor(grey[1].bundle).model.network.state_dict()
    )

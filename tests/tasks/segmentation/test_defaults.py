import numpy as np
import pytest
import torch

from tercel_core.context import RunContext
from tercel_core.data.split import assign_splits
from tercel_core.errors import InvalidInput
from tercel_core.pipeline.resolve import require_fit, resolve
from tercel_core.spec.dataset import SplitSpec
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.registry import task_named
from testkit.drawn_masks import blobs, draw_images, draw_volumes, save_image, save_volume
from tests.support.masks import read

CPU, TASK = torch.device("cpu"), task_named("segmentation")


def resolved(folder, weights=None, **fields):
    spec = parse_spec({"dataset": {"path": str(folder)}, **fields})
    require_fit(spec, TASK)
    manifest, context = (
        assign_splits(read(folder), SplitSpec()),
        RunContext(folder / ".out", weights=weights),
    )
    spec = resolve(spec, TASK, manifest, CPU, context)
    assert resolve(parse_spec(spec.as_json()), TASK, manifest, CPU, context) == spec
    return spec, lambda: TASK.prepare(spec, manifest, CPU, context).workload


def test_small_even_volumes_get_the_3d_net_and_a_z_score(tmp_path):
    spec, _ = resolved(draw_volumes(tmp_path, 4))
    assert (spec.network.backbone, spec.network.dimensions) == ("light_unet", 3)
    assert (spec.train.normalize, spec.train.spacing) == ("zscore", [1, 1, 1])


def test_thick_slices_get_a_2d_net_in_their_own_plane_with_neighbours(tmp_path):
    spec, _ = resolved(draw_volumes(tmp_path, 4, (32, 20, 32), affine=np.diag([0.5, 4, 0.5, 1])))
    assert (spec.network.dimensions, spec.network.context_slices) == (2, 1)
    assert (spec.train.plane, spec.train.spacing) == ("coronal", [0.5, 0.5])


def test_ct_is_windowed_and_an_organ_on_one_side_is_not_mirrored(tmp_path):
    for number in range(4):
        mask = np.zeros((32, 32, 4), "u1")
        mask[2:10, 10:20] = 1
        save_volume(
            tmp_path / f"images/{number}.nii", np.where(mask, 100 + number, -1000).astype("i2")
        )
        save_volume(tmp_path / f"labels/{number}.nii", mask)
    spec, _ = resolved(tmp_path)
    assert (spec.train.normalize, spec.train.augment.horizontal_flip) == ("ct", 0)
    assert spec.train.window == pytest.approx((50, 152), abs=3)


def test_photos_get_a_pretrained_encoder_and_are_resized(tmp_path):
    (tmp_path / "resnet18.a1_in1k.safetensors").touch()
    spec, _ = resolved(draw_images(tmp_path / "data", 4, (300, 400), colour=True), weights=tmp_path)
    assert (spec.network.backbone, spec.network.pretrained) == ("resnet18.a1_in1k", True)
    assert (spec.train.image_size, spec.train.spacing) == (192, None)


def test_fine_rare_structures_are_kept_at_full_size_and_sought_out(tmp_path):
    for number in range(4):
        values, mask = blobs((600 + number, 600), 1, np.random.default_rng(number))
        mask[300:304, 300:304] = 1
        save_image(tmp_path / f"images/{number}.png", values)
        save_image(tmp_path / f"masks/{number}.png", mask)
    spec, workload = resolved(tmp_path, train={"patch_size": [32, 32]})
    masks = workload().fetch(np.zeros(300, int), np.random.default_rng(0), 0)["masks"]
    assert 0.25 < (masks == 1).flatten(1).any(1).float().mean() < 0.45
    spec, _ = resolved(tmp_path)
    assert (spec.train.image_size, spec.train.spacing) == (None, [1, 1])


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"network": {"dimensions": 3}}, "3 needs volumes"),
        ({"network": {"context_slices": 1}}, "context_slices needs volumes"),
        ({"network": {"backbone": "light_unet", "pretrained": True}}, "no pretrained weights"),
        ({"train": {"image_size": 32, "patch_size": [16, 16]}}, "resizes whole slices"),
        ({"train": {"class_weights": [1, 2]}}, "needs 3 values"),
        ({"train": {"label_smoothing": 0.1}}, "is for classification"),
        ({"require": {"accuracy": 0.5}}, "segmentation has no 'accuracy'"),
    ],
)
def test_fields_that_cannot_apply_are_refused(tmp_path, fields, said):
    with pytest.raises(InvalidInput, match=said):
        resolved(draw_images(tmp_path, 3), **fields)

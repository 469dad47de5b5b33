from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from tercel_core.spec.job import AugmentSpec, parse_spec
from tercel_core.tasks.augment.geometry import draw_transforms, warp_with_masks
from tercel_core.tasks.segmentation.loss import LossSums

WEIGHTS = SimpleNamespace(cross_entropy_weight=0.4, dice_weight=0.6, class_weights=[1.0, 2.0, 3.0])


def example(side=8):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 3, side, side, generator=generator)
    return logits, torch.randint(3, (2, side, side), generator=generator, dtype=torch.uint8)


def test_the_loss_is_the_published_one():
    logits, truth = example()
    probabilities, dice = logits.softmax(1), 0
    for label in range(3):
        p, g = probabilities[:, label], (truth == label).float()
        dice += (1 - (2 * (p * g).sum() + 1e-5) / ((p * p).sum() + (g * g).sum() + 1e-5)) / 3
    entropy = functional.cross_entropy(logits, truth.long(), torch.tensor(WEIGHTS.class_weights))
    losses = LossSums.of(logits, truth).losses(WEIGHTS)
    assert float(losses["loss"]) == pytest.approx(float(0.4 * entropy + 0.6 * dice))


def test_ignored_pixels_are_left_out_of_both_terms():
    logits, truth = example()
    expected = LossSums.of(logits[..., :5], truth[..., :5]).losses(WEIGHTS)
    truth[..., 5:] = 255
    for name, value in LossSums.of(logits, truth).losses(WEIGHTS).items():
        assert float(value) == pytest.approx(float(expected[name]))
    assert LossSums.of(logits, torch.full_like(truth, 255)).losses(WEIGHTS)["loss"] == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sums_over_more_pixels_than_half_precision_holds_are_exact(dtype):
    logits, truth = example(side=400)
    with torch.autocast("cpu", dtype):
        mixed = LossSums.of(logits.to(dtype), truth).losses(WEIGHTS)["loss"]
    assert mixed == LossSums.of(logits.to(dtype).float(), truth).losses(WEIGHTS)["loss"]


@given(st.integers(0, 999))
def test_image_and_mask_get_one_geometry_and_labels_are_never_mixed(seed):
    masks = torch.zeros(6, 1, 40, 60, dtype=torch.uint8)
    masks[..., 5:20, 10:35], masks[..., 20:32, 25:50] = 4, 9
    spec = AugmentSpec(
        horizontal_flip=0.5, quarter_turn=0.3, warp=1, rotation=90, zoom=0.3, shift=0.2
    )
    transforms = draw_transforms(spec, np.random.default_rng(seed), 6)
    images, warped = warp_with_masks(masks.float(), masks, transforms, (32, 48), outside=255)
    assert set(warped.unique().tolist()) <= {0, 4, 9, 255}
    for label in (4, 9):
        assert ((images - label).abs() < 1e-3)[warped == 13 - label].sum() == 0
        assert (images[warped == label] > 0).all()


def test_synapse_turns_half_the_samples_and_rotates_a_quarter():
    spec = parse_spec({"dataset": {"path": "."}, "recipe": "synapse"}).train.augment
    linear = draw_transforms(spec, np.random.default_rng(0), 4000)[:, :, :2]
    turned = np.linalg.det(linear) < 0
    angles = np.degrees(np.abs(np.arcsin(linear[~turned, 1, 0])))
    assert (turned.mean(), (angles > 0).sum() / 4000) == pytest.approx((0.5, 0.25), abs=0.03)
    assert 19 < angles.max() <= 20
    assert np.allclose(linear[turned], linear[turned].round())

import numpy as np
import pytest
import torch

from tercel_core.spec.job import AugmentSpec
from tercel_core.tasks.augment.colour import blur, jitter_colours
from tercel_core.tasks.augment.geometry import draw_transforms, warp
from tercel_core.tasks.whole_image.head import balanced
from tercel_core.tasks.whole_image.workload import size_at

IMAGES = torch.rand(64, 3, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_flips_are_exact_and_each_image_draws_its_own(rng):
    flipped = warp(IMAGES, draw_transforms(AugmentSpec(horizontal_flip=0.5), rng, 64))
    mirrored = (flipped - IMAGES.flip(3)).abs().amax((1, 2, 3)) < 1e-5
    untouched = (flipped - IMAGES).abs().amax((1, 2, 3)) < 1e-5
    assert (mirrored ^ untouched).all()
    assert 16 < mirrored.sum() < 48


def test_brightness_scales_within_its_bounds(rng):
    ratios = jitter_colours(IMAGES / 2, AugmentSpec(brightness=0.2), rng) / (IMAGES / 2)
    per_image = ratios.flatten(1).median(1).values
    assert 0.8 <= per_image.min() < 0.9 < 1.1 < per_image.max() <= 1.2


def test_hue_saturation_and_contrast_leave_flat_grey_alone(rng):
    grey, spec = torch.full((4, 3, 2, 2), 0.4), AugmentSpec(hue=0.5, saturation=1, contrast=1)
    assert torch.allclose(jitter_colours(grey, spec, rng), grey, atol=1e-5)
    assert not torch.allclose(jitter_colours(IMAGES, spec, rng), IMAGES, atol=0.1)


def test_blur_smooths_a_share_of_the_images(rng):
    changed = (blur(IMAGES, 0.3, rng) - IMAGES).abs().amax((1, 2, 3)) > 1e-4
    assert 8 < changed.sum() < 32


def test_balancing_evens_classes_out_without_lengthening_the_epoch():
    labels = np.array([0] * 9 + [1])
    assert np.bincount(labels, balanced(labels, 1)) == pytest.approx([5, 5])
    assert np.bincount(labels, balanced(labels, 0.5)) == pytest.approx([7.5, 2.5])


def test_a_growing_size_starts_and_ends_where_it_is_told():
    assert [size_at(fraction, 128, 224) for fraction in (0, 0.5, 0.7, 0.8)] == [128, 160, 192, 224]

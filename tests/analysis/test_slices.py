import numpy as np
import pytest
from PIL import Image, ImageFilter

from tercel_core.analysis.slices import weak_slices
from tercel_core.analysis.traits import look_of

COUNT = 300


def population(rng):
    names = [f"{'ab'[n % 2]}/camera{n % 5}/{n}.jpg" for n in range(COUNT)]
    keys = ("brightness", "sharpness", "pixels", "object_size", "objects")
    return names, [dict(zip(keys, rng.random(5), strict=True)) for _ in names]


def named(names, traits, qualities):
    return {s.name: s for s, _ in weak_slices(names, traits, qualities, "an accuracy", ["a", "b"])}


def test_one_cause_is_named_once_with_its_size_and_score():
    names, traits = population(rng := np.random.default_rng(0))
    qualities = (rng.random(COUNT) > 0.02).astype(float)
    for at in range(37):
        traits[at] |= {"brightness": -5 + rng.random(), "sharpness": traits[at]["sharpness"] / 3}
        qualities[at] = at % 2
    found = named(names, traits, qualities)
    assert list(found) == ["dark"]
    assert (found["dark"].size, found["dark"].score) == (37, pytest.approx(18 / 37))
    assert found["dark"].detail.startswith("The 37 darkest images have an accuracy of 0.49")


def test_a_folder_is_named_across_classes_and_a_class_is_not():
    names, traits = population(rng := np.random.default_rng(1))
    by_camera = rng.normal(0.9, 0.03, COUNT) - 0.2 * (np.arange(COUNT) % 5 == 3)
    assert list(named(names, traits, by_camera)) == ["folder camera3"]
    assert not named(names, traits, np.arange(COUNT) % 2.0)


@pytest.mark.parametrize("errors", [0.01, 0.3, None])
def test_shuffled_results_name_hardly_any(errors):
    names, traits = population(rng := np.random.default_rng(2))
    qualities = rng.beta(5, 1, COUNT) if errors is None else (rng.random(COUNT) > errors) * 1.0
    assert sum(bool(named(names, traits, rng.permutation(qualities))) for _ in range(60)) <= 1


def test_sharpness_follows_blur_and_not_exposure():
    sharp = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    blurred = np.asarray(Image.fromarray(sharp).filter(ImageFilter.GaussianBlur(2)))
    assert look_of(sharp / 4)["sharpness"] == pytest.approx(look_of(sharp)["sharpness"])
    assert look_of(blurred)["sharpness"] < look_of(sharp)["sharpness"] / 2

"""When requests count as unlike the validation images."""

import numpy as np
import pytest
from scipy import ndimage

from tercel_core.analysis import drift

CLASSES = ["a", "b"]
CHANGES = {
    "brightness": {"gain": 0.4},
    "sharpness": {"blur": 1.5},
    "classes": {"share": 1.0},
    "features": {"shift": 1.5},
}


def signatures(count, seed, gain=1.0, blur=0.0, share=0.3, shift=0.0):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        pixels = rng.uniform(0, 200, (16, 16, 3)) * rng.uniform(0.8, 1.2) * gain
        answer = {"top": [{"label": CLASSES[int(rng.random() < share)], "score": rng.random()}]}
        features = rng.normal(size=20) + shift
        rows.append(
            drift.signature(
                answer, CLASSES, ndimage.gaussian_filter(pixels, (blur, blur, 0)), features
            )
        )
    return np.stack(rows)


@pytest.mark.parametrize("references", [1, 5, 30, 300])
def test_like_images_are_no_drift_however_few_validated(references):
    held_out, rng = signatures(600, 0), np.random.default_rng(1)
    for _ in range(25):
        reference, window = np.split(rng.permutation(held_out)[: references + 200], [references])
        assert not drift.compare(reference, window, CLASSES).drifted


@pytest.mark.parametrize("name", CHANGES)
def test_each_kind_of_change_is_found_and_named(name):
    verdict = drift.compare(signatures(100, 0), signatures(200, 1, **CHANGES[name]), CLASSES)
    assert verdict.drifted
    assert name in [change.name for change in verdict.changes]


def test_a_shorter_exposure_shows_in_the_highlights_of_scenes_that_vary():
    def scenes(count, gain):
        rng, answer = np.random.default_rng(count), {"top": [{"label": "a", "score": 1}]}
        lit = rng.random((count, 16, 16, 1)) < rng.uniform(0.1, 1, (count, 1, 1, 1)) ** 2
        return np.stack([drift.signature(answer, CLASSES, 250 * gain * x, None) for x in lit])

    verdict = drift.compare(scenes(60, 1), scenes(200, 0.6), CLASSES)
    assert [change.name for change in verdict.changes] == ["highlights"]


def test_one_image_sent_again_and_again_is_no_drift():
    assert not drift.compare(signatures(100, 0), signatures(1, 1).repeat(200, 0), CLASSES).drifted

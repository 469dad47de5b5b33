import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercel_core.spec.job import AugmentSpec
from tercel_core.tasks.detection.canvas import Scene, compose
from tercel_core.tasks.detection.fog import fogged

SPEC = AugmentSpec(horizontal_flip=0.5, vertical_flip=0.5, zoom=0.9)
# One object in each scene, of a colour that tells it from the other scenes' objects.
COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)])


def scene(label, rng):
    height, width = rng.integers(40, 120, 2)
    left, top = rng.integers(0, (width - 20, height - 20))
    right, bottom = rng.integers((left + 10, top + 10), (width, height))
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[top:bottom, left:right] = COLOURS[label]
    return Scene(
        (pixels, pixels.copy()), np.array([[left, top, right, bottom]], float), np.array([label])
    )


@given(st.integers(0, 99999), st.sampled_from([1, 4]))
def test_boxes_cover_their_objects_after_every_augmentation(seed, count):
    rng = np.random.default_rng(seed)
    made = compose([scene(label, rng) for label in range(count)], (96, 128), SPEC, rng)
    assert np.array_equal(*made.layers)
    for label in range(count):
        rows, columns = np.nonzero((np.abs(made.layers[0] - COLOURS[label]) < 100).all(2))
        if label in made.labels:
            drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            assert made.boxes[made.labels == label][0] == pytest.approx(drawn, abs=1.1)
        elif len(rows):  # What a crop has left too little of lies in an ignored box.
            middle = np.array([columns.mean(), rows.mean()]) + 0.5
            ignored = made.boxes[made.labels < 0]
            assert ((ignored[:, :2] <= middle + 1) & (middle - 1 <= ignored[:, 2:])).all(1).any()


def test_crops_often_show_the_border_and_ignore_an_object_that_they_halve():
    boxes = np.array([[0, 0, 8, 32], [0, 0, 64, 32]], float)
    wide = Scene((np.zeros((32, 96, 3), np.uint8),), boxes, np.array([0, 1]))
    rng = np.random.default_rng(0)
    labels = [compose([wide], (32, 32), AugmentSpec(), rng).labels for _ in range(1000)]
    # Three of the 65 positions keep the object at the border.
    assert sum(0 in shown for shown in labels) > 2 * 1000 * 3 / 65
    assert not any(1 in shown for shown in labels)


def test_fog_follows_the_published_model_whatever_the_resolution():
    small, large = (fogged(np.zeros((side, side, 3), np.uint8), 0.1) for side in (100, 3000))
    assert small[50, 50, 0] == pytest.approx(127.5 * (1 - np.exp(-0.1 * 500**0.5)), abs=1)
    assert np.abs(small.astype(int) - large[15::30, 15::30]).max() <= 1
    assert 0 < large[0, 0, 0] < large[1500, 1500, 0]

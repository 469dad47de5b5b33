import numpy as np
import pytest

from tercel_core.errors import InvalidInput
from testkit.drawn_masks import draw_images, save_image
from tests.support.data import paint_classes, quick_spec
from tests.support.masks import mask_spec
from tests.support.runs import Run


def test_a_classifier_is_not_trained_on_one_class(tmp_path):
    """As in a data set of anomalies, whose faults are all in the test split."""
    paint_classes(tmp_path / "data/train", 12, ["grey"])
    paint_classes(tmp_path / "data/test", 4, ["grey", "red", "blue"])
    spec = quick_spec(tmp_path / "data", task="classification")
    with pytest.raises(InvalidInput, match=r"only 'grey'.*lacks blue, red"):
        Run(tmp_path / "run").train(spec)


def test_a_segmenter_is_not_trained_on_background_alone(tmp_path):
    draw_images(tmp_path / "data/val", 2)
    for path in (draw_images(tmp_path / "data/train", 4, (24, 24)) / "masks").iterdir():
        save_image(path, np.zeros((24, 24), np.uint8))
    with pytest.raises(InvalidInput, match="only 'background'"):
        Run(tmp_path / "run").train(mask_spec(tmp_path / "data"))

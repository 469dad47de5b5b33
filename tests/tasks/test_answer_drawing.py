import numpy as np
import pytest
from PIL import Image
from pycocotools.mask import encode

from tercel_core.tasks.answer_drawing import draw_answer
from tercel_core.tasks.viewing import png_text

MASK = np.zeros((60, 80), np.uint8)
MASK[30:50, 40:70] = 1
BOX = {"label": "two\nlines", "score": 0.9, "xmin": 40, "ymin": 30, "xmax": 70, "ymax": 50}


def changed(answer):
    return np.asarray(draw_answer(Image.new("L", (80, 60)), answer)).any(2)


def test_a_mask_and_an_instance_cover_their_pixels_alone():
    rle = encode(np.asfortranarray(MASK))
    rle["counts"] = rle["counts"].decode()
    assert (changed({"mask_png": png_text(MASK)}) == MASK).all()
    assert (changed({"instances": [BOX | {"rle": rle}]}) == MASK).all()


def test_a_box_is_outlined_where_it_is():
    drawn = changed({"boxes": [BOX]})
    assert (drawn[40, 40], drawn[50, 70], drawn[40, 55], drawn[55, 55]) == (1, 1, 0, 0)


@pytest.mark.parametrize("answer", [{"value": 2.5}, {"labels": []}, {"label": "a", "score": 1}])
def test_an_answer_for_the_whole_image_is_a_caption(answer):
    assert changed(answer)[:14].any()
    assert not changed(answer)[14:].any()


def test_heat_is_brightest_where_the_fault_is():
    answer = {"heat_png": png_text(255 * MASK), "anomalous": True, "score": 2.0}
    drawn = np.asarray(draw_answer(Image.new("L", (80, 60)), answer)).sum(2)
    assert drawn[40, 55] > 3 * drawn[40, 10]

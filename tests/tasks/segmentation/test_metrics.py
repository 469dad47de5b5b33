from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai import metrics
from scipy import ndimage

from tercel_core.data.decoding.scans import read_scan
from tercel_core.data.manifest import Sample
from tercel_core.engine.ranking import rank
from tercel_core.tasks.segmentation.metrics import agreement
from tercel_core.tasks.segmentation.preprocess import Voxels
from tercel_core.tasks.segmentation.records import Prepared, Segmented
from tercel_core.tasks.segmentation.scorer import MaskScorer


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.integers(0, 9999), st.lists(st.floats(0.3, 5), min_size=2, max_size=3))
def test_dice_iou_and_hd95_agree_with_monai(seed, spacing):
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, *rng.integers(6, 24, len(spacing)))), 1.5)
    truth, predicted = (field > np.quantile(field, rng.uniform(0.3, 0.9)) for field in fields)
    ours = agreement(truth, predicted, tuple(spacing))
    pair = [torch.from_numpy(mask)[None, None] for mask in (predicted, truth)]
    hd95 = metrics.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing)
    assert ours.hd95 == pytest.approx(float(hd95), abs=1e-4)
    assert ours.dice == pytest.approx(float(metrics.compute_dice(*pair)), abs=1e-6)
    assert ours.iou == pytest.approx(float(metrics.compute_iou(*pair)), abs=1e-6)


def slab(label, first, last):
    mask = np.zeros((10, 4, 4), "u1")
    mask[first:last] = label
    return mask


def scored(*cases, slice_mm=None):
    scorer, grid = MaskScorer(["background", "liver", "spleen"]), None
    if slice_mm:
        image = nibabel.Nifti1Image(np.zeros((4, 4, 10), "u1"), np.diag([1, 1, slice_mm, 1]))
        grid = read_scan(image.to_bytes()).grid
    for number, (truth, predicted) in enumerate(cases):
        given = Prepared(Voxels(truth[None]), truth.shape, True, grid, truth)
        output = Segmented(predicted, np.full_like(predicted, 204), 0.1)
        scorer.add(Sample(str(number), Path(), None), given, output)
    return scorer


def test_hd95_is_in_millimetres_only_where_the_spacing_is_known():
    case = slab(1, 2, 4), slab(1, 2, 6)
    in_mm, in_pixels = scored(case, slice_mm=2.5).scores(), scored(case).scores()
    assert (in_mm["hd95"], in_mm["hd95_unit"]) == (5, "mm")
    assert (in_pixels["hd95"], in_pixels["hd95_unit"]) == (2, "pixels")


def test_one_empty_side_is_dice_0_and_a_miss_and_two_are_left_out():
    liver, nothing = slab(1, 2, 4), slab(0, 0, 0)
    scores = scored(
        (liver, slab(1, 2, 6)), (liver, nothing), (nothing, liver), (nothing, nothing)
    ).scores()
    diagonal = (10**2 + 4**2 + 4**2) ** 0.5
    found = {"dice": 2 / 9, "iou": 0.5 / 3, "hd95": (2 + 2 * diagonal) / 3, "hd95_found": 2}
    assert scores["per_class"] == {
        "liver": pytest.approx(found | {"cases": 3, "misses": 2}),
        "spleen": dict.fromkeys(found) | {"cases": 0, "misses": 0},
    }
    assert (scores["dice"], scores["misses"]) == (pytest.approx(2 / 9), 2)


@given(st.integers(0, 9), st.integers(0, 9), st.floats(0.3, 5))
def test_missing_a_structure_ranks_below_placing_it_anywhere(truly_at, found_at, slice_mm):
    liver, spleen = slab(1, 2, 4), slab(2, truly_at, truly_at + 1)
    misplaced, missed = (
        scored((liver, liver), (spleen, found), slice_mm=slice_mm).scores()
        for found in (slab(2, found_at, found_at + 1), slab(0, 0, 0))
    )
    assert rank(missed, "hd95") < rank(misplaced, "hd95")


def test_ignored_pixels_count_for_neither_side():
    assert scored((slab(1, 2, 4) + slab(255, 4, 6), slab(1, 2, 6))).scores()["dice"] == 1


def test_bad_cases_are_the_worst_with_the_class_and_slice_that_failed():
    truth = slab(1, 0, 4) + slab(2, 7, 8)
    cases = (truth, truth), (truth, slab(1, 0, 3) + slab(2, 7, 8)), (truth, slab(1, 0, 4))
    worst, next_worst = scored(*cases).worst()
    case = worst.case
    assert (case.sample, case.failed_class, case.slice, case.error) == ("2", "spleen", 7, 0.5)
    assert (case.truth, case.prediction, case.confidence) == ("spleen", "background", 0.8)
    assert (next_worst.case.failed_class, next_worst.case.slice) == ("liver", 3)
    picture = worst.draw()
    assert picture.getpixel((picture.width - 100, 200)) == (60, 140, 255)

from pathlib import Path

import nibabel
import numpy as np
import pytest

from tercel_core.data.decoding.scans import read_scan
from tercel_core.data.manifest import Sample
from tercel_core.tasks.segmentation import scorer as scorer_module
from tercel_core.tasks.segmentation.preprocess import Voxels
from tercel_core.tasks.segmentation.records import Prepared, Segmented
from tercel_core.tasks.segmentation.scorer import MaskScorer
from tercel_core.tasks.segmentation.viewing import mask_layers
from tercel_core.tasks.viewing import Detail
from testkit.reference_dice import png_mask


def rows(by_slice, depth=10):
    """A volume with so many rows of the structure in these slices."""
    mask = np.zeros((depth, 8, 8), "u1")
    for index, count in by_slice.items():
        mask[index, :count] = 1
    return mask


def scored(*cases, expecting=MaskScorer.expect_review, grid=None):
    expecting(scorer := MaskScorer(["background", "liver"]))
    for number, (truth, predicted) in enumerate(cases):
        given = Prepared(Voxels(200 * truth[None]), truth.shape, True, grid, truth)
        output = Segmented(predicted, np.full_like(predicted, 255), 0.1)
        scorer.add(Sample(str(number), Path(), None), given, output)
    return scorer


@pytest.mark.parametrize(
    ("truth", "predicted", "opening"),
    [
        ({2: 4, 3: 4}, {0: 8, 2: 3, 3: 2}, 3),  # The edge has more error, but no structure.
        ({}, {4: 1, 7: 2}, 7),
        ({2: 4}, {2: 4, 7: 1}, 7),  # Its only error lies beside the structure.
        ({1: 2, 2: 4}, {1: 2, 2: 4}, 2),
    ],
)
def test_a_volume_opens_on_the_worst_slice_that_has_the_structure(truth, predicted, opening):
    (outcome,) = scored((rows(truth), rows(predicted))).outcomes()
    assert outcome.case.slice == (None if truth == predicted else opening)
    layers = outcome.layers()
    assert layers.slices[layers.opens_at].number == opening


def test_slices_are_numbered_as_in_the_file_and_shaped_in_millimetres():
    stored = rows({1: 2, 2: 4}).T
    scan = read_scan(nibabel.Nifti1Image(stored, np.diag([-2, -1, -3, 1])).to_bytes())
    truth = np.ascontiguousarray(scan.values[0])
    (outcome,) = scored((truth, 0 * truth), grid=scan.grid).outcomes()
    layers = outcome.layers()
    assert (layers.aspect, layers.directions, layers.areas) == (2, "PL", {"liver": 0})
    assert [each.number for each in layers.slices] == list(range(10))
    assert layers.opens_at == outcome.case.slice == 2
    for each in layers.slices:
        assert (png_mask(each.truth_png) == stored[..., each.number].T).all()
        assert ((png_mask(each.image_jpeg) > 100) == stored[..., each.number].T).all()
        assert not png_mask(each.prediction_png).any()


def test_a_deep_volume_keeps_the_slices_of_its_structure_within_a_number_of_pixels():
    def kept(mask, opening):
        given = Prepared(Voxels(mask[None]), mask.shape, True, None, None)
        return mask_layers(given, mask, ["background", "liver"], opening, Detail(8, 129 * 16))

    few = kept(rows({300: 1, 301: 1}, depth=400), 300)
    assert [each.number for each in few.slices] == list(range(298, 304))
    many = kept(rows(dict.fromkeys(range(400), 1), depth=400), 200)
    assert (len(many.slices), many.depth, many.slices[many.opens_at].number) == (129, 400, 200)
    assert png_mask(many.slices[0].prediction_png).shape == (4, 4)


def test_only_the_worst_keep_their_layers_when_room_runs_out(monkeypatch):
    cases = [(rows({3: 8}), rows({3: right})) for right in (5, 1, 7, 2, 6)]
    each = next(scored(cases[0]).outcomes()).layers().size_in_bytes()
    monkeypatch.setattr(scorer_module, "LAYERS_BYTES", 2.5 * each)
    assert [o.sample.name for o in scored(*cases).outcomes() if o.layers] == ["1", "3"]


def test_validation_encodes_no_layers_and_a_label_check_only_those_of_suspects():
    truth = rows({3: 8})
    cases = (truth, rows({3: 7})), (truth, rows({3: 1}))
    validation = scored(*cases, expecting=lambda _: None)
    assert not any(outcome.layers for outcome in validation.outcomes())
    checked = scored(*cases, expecting=MaskScorer.expect_label_check)
    assert [o.sample.name for o in checked.outcomes() if o.layers] == ["1"]
    (suspect,) = scored(cases[0]).suspects(checked)
    assert suspect.layers().opens_at == 3

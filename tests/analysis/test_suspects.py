import numpy as np
import pytest
import torch
from PIL import Image

from tercel_core.data.boxes import Box, Boxes
from tercel_core.data.instances import instance_of
from tercel_core.data.manifest import Sample
from tercel_core.tasks.classification.architectures.linear import LinearClassifier
from tercel_core.tasks.classification.network import ClassifierSettings
from tercel_core.tasks.objects.missing_boxes import missing_boxes, trusted_scores
from tercel_core.tasks.objects.records import Detections
from tercel_core.tasks.segmentation.preprocess import Voxels
from tercel_core.tasks.segmentation.records import Prepared, Segmented
from tercel_core.tasks.segmentation.scorer import MaskScorer
from tercel_core.tasks.whole_image.heat_map import evidence
from tercel_core.tasks.whole_image.label_noise import SUSPECT_PROBABILITY, true_class_probabilities


def doubted(separation, changed, width):
    torch.manual_seed(0)
    true = torch.arange(600) % 4
    features = torch.randn(600, width) + separation * torch.randn(4, width)[true] / width**0.5
    given = torch.where(torch.arange(600) < changed, (true + torch.randint(1, 4, (600,))) % 4, true)
    probabilities = true_class_probabilities(features, given, 4)
    listed = 1 - probabilities[torch.arange(600), given] >= SUSPECT_PROBABILITY
    return listed, probabilities.argmax(1) == true


@pytest.mark.parametrize("width", [40, 900])
def test_changed_labels_are_listed_with_their_true_class(width):
    listed, is_restored = doubted(7, 60, width)
    assert listed[:60].sum() >= 55
    assert listed[60:].sum() <= 3
    assert is_restored[listed].float().mean() > 0.93


@pytest.mark.parametrize("separation", [0, 1, 2, 7])
def test_clean_labels_give_a_short_list_however_hard_the_classes(separation):
    assert doubted(separation, 0, 40)[0].sum() <= 6


def test_the_heat_lies_where_the_evidence_is():
    torch.manual_seed(0)
    settings = ClassifierSettings(
        backbone="test_resnet", head="multi_stage", image_size=128, intensity=None
    )
    network, plain = LinearClassifier(settings, 2).eval(), np.full((128, 128, 3), 60, np.uint8)
    marked = plain.copy()
    marked[20:40, 90:110] = 255
    with torch.no_grad():
        features = network.pooled_features(
            torch.tensor(np.stack([plain, marked])).permute(0, 3, 1, 2) / 255
        )
        network.linear.weight[:] = torch.stack(
            [features[0] - features[1], features[1] - features[0]]
        )
    heat = evidence(network, marked, np.array([-0.5, 0.5]))
    row, column = np.multiply(np.unravel_index(heat.argmax(), heat.shape), 128 / len(heat))
    assert abs(row - 30) < 20
    assert abs(column - 100) < 20


def test_only_a_new_object_of_a_trusted_class_is_a_missing_box(tmp_path):
    hits = np.array([1, 1, 1, 1, 0, 1, 0, 0, 0, 0], bool)
    least = trusted_scores(np.linspace(0.9, 0.5, 10), np.arange(10) // 5, hits, [0.4, 0.4])
    assert least.tolist() == [0.4, np.inf]

    Image.new("RGB", (200, 100)).save(path := tmp_path / "a.png")
    sample = Sample("a.png", path, Boxes((Box("cat", 0, 0, 50, 50),)), shape=(100, 200))
    labelled, part, new, again = (
        [2, 2, 50, 50],
        [5, 5, 20, 20],
        [150, 50, 200, 100],
        [152, 50, 200, 98],
    )
    found = Detections(
        np.array([labelled, part, new, again, [70, 0, 99, 30]], float),
        np.full(5, 0.8),
        np.array([0, 0, 0, 0, 1]),
    )
    (suspect,) = missing_boxes(
        sample,
        found.above(least),
        ["cat", "dog"],
        ClassifierSettings.model_construct(intensity=None),
    )
    assert (suspect.issue.suggested, suspect.issue.box) == ("cat", new)
    assert max(suspect.draw().size) == 512


def test_a_wider_outline_of_a_labelled_object_is_no_missing_one():
    def square(side, corner):
        return instance_of("cell", np.ones((side, side), bool), (corner, corner), (64, 64))

    masks = square(20, 0), square(20, 40)
    corners = np.array([mask[1:5] for mask in masks])
    found = Detections(corners, np.full(2, 0.8), np.zeros(2, int), masks, (64, 64))
    sample = Sample("a.png", None, Boxes((square(8, 6),)), shape=(64, 64))
    assert [s.issue.box for s in missing_boxes(sample, found, ["cell"], None)] == [[40, 40, 60, 60]]


def test_only_a_mask_that_is_far_off_is_disputed():
    scorer = MaskScorer(["background", "organ"])
    for name, shift in {**{str(n): n % 3 for n in range(9)}, "elsewhere": 18}.items():
        predicted = np.zeros((1, 48, 48), np.uint8)
        predicted[0, 4:24, 4:24] = 1
        truth = np.roll(predicted, shift, 1)
        given = Prepared(Voxels(predicted[None]), truth.shape, False, None, truth)
        scorer.add(
            Sample(name, None, None), given, Segmented(predicted, np.full_like(truth, 240), 0.1)
        )
    (suspect,) = scorer.suspects(scorer)
    assert (suspect.issue.sample, suspect.issue.kind) == ("elsewhere", "disputed_mask")
    assert [outcome.case.kind for outcome in scorer.outcomes()].count("correct") == 3

import pytest
import torch
from torchvision.ops import generalized_box_iou

from tercel_core.tasks.detection.architectures.pyramid import PyramidDetector
from tercel_core.tasks.detection.loss import IGNORED, PADDING, assign, detection_losses
from tercel_core.tasks.detection.network import DetectorSettings
from tercel_core.tasks.objects.overlaps import overlaps


def candidates(backbone="test_resnet", strides=(8, 16, 32)):
    torch.manual_seed(0)
    fields = {"width": 8, "head_depth": 1, "image_size": 64, "intensity": None}
    network = PyramidDetector(
        DetectorSettings(backbone=backbone, strides=list(strides), **fields), 2
    )
    return network.eval()(torch.rand(1, 3, 64, 64))


@pytest.mark.parametrize("backbone", ["test_convnext", "test_vit", "swin_tiny_patch4_window7_224"])
def test_any_backbone_gives_a_guess_for_each_cell(backbone):
    assert candidates(backbone, (4, 16)).boxes.shape == (1, 16 * 16 + 4 * 4, 4)


def test_generalised_iou_agrees_with_torchvision():
    corners = torch.rand(2, 50, 2, generator=torch.Generator().manual_seed(0))
    first, second = torch.cat([corners, corners + corners.flip(1) + 0.1], 2)
    assert torch.allclose(
        overlaps(first, second)[1], generalized_box_iou(first, second).diag(), atol=1e-5
    )


def test_every_object_gets_a_cell_even_one_smaller_than_a_cell():
    boxes = torch.tensor([[[6.0, 6, 9, 9], [20, 20, 60, 60], [0, 0, 0, 0]]])
    owner, quality, is_taken = assign(candidates(), boxes, torch.tensor([[0, 1, PADDING]]))
    assert set(owner[is_taken].tolist()) == {0, 1}
    assert (quality[is_taken] > 0).all()


def test_a_batch_of_negatives_has_a_finite_loss_and_ignored_regions_have_none():
    whole = torch.tensor([[[0.0, 0, 64, 64]]])
    negative = detection_losses(candidates(), whole * 0, torch.tensor([[PADDING]]))
    negative["detection_loss"].backward()
    assert 0 < negative["class_loss"] < 1
    assert negative["box_loss"] == 0
    assert detection_losses(candidates(), whole, torch.tensor([[IGNORED]]))["detection_loss"] == 0

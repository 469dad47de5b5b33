"""The loss of the cells' votes."""

import torch
from torch import Tensor
from torch.nn import functional

from tercel_core.tasks.instance_segmentation.network import Votes
from tercel_core.tasks.objects.overlaps import overlaps

# In a map of the objects' numbers, which count from 1.
GROUND, IGNORED = 0, -1
BOX_WEIGHT = 2.0


def vote_losses(votes: Votes, numbers: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """`numbers` is (image, row, column). `boxes` and `labels` have a row for each number."""
    stride = numbers.shape[1] // votes.boxes.shape[2]
    logits, inside, counts = votes.foreground[:, 0], (numbers > 0).float(), numbers != IGNORED
    entropy = functional.binary_cross_entropy_with_logits(logits, inside, reduction="none")
    found = logits.sigmoid() * counts
    dice = (2 * (found * inside).sum() + 1) / (found.sum() + inside.sum() + 1)
    mask_loss = (entropy * counts).mean() + 1 - dice

    # A cell votes for an object that has any of its middle pixels, so that rims learn too.
    middle = [slice(at, None, stride) for at in (stride // 2 - 1, stride // 2)]
    owners = torch.stack([numbers[:, down, across] for down in middle for across in middle]).amax(0)
    owners = owners.clamp(min=GROUND).flatten(1)
    truth = boxes.gather(1, owners[..., None].expand(-1, -1, 4))
    iou, closeness = overlaps(votes.boxes.flatten(2).transpose(1, 2), truth)
    # A small object counts as much in the score as a large one, so its few cells weigh more.
    weights = (owners > 0) * (truth[..., 2:] - truth[..., :2]).prod(2).clamp(min=16) ** -0.5
    weights = weights / weights.sum().clamp(min=1e-6)
    quality = functional.binary_cross_entropy_with_logits(
        votes.quality.flatten(1), iou.detach(), reduction="none"
    )
    classes = functional.cross_entropy(
        votes.logits.flatten(2), labels.gather(1, owners), reduction="none"
    )
    box_loss, class_loss = ((each * weights).sum() for each in (1 - closeness, quality + classes))
    return {
        "loss": mask_loss + BOX_WEIGHT * box_loss + class_loss,
        "mask_loss": mask_loss,
        "box_loss": box_loss,
        "class_loss": class_loss,
    }

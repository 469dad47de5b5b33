"""From the cells' votes to an image's objects: each cell joins the box that is likest its own."""

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from tercel_core.data.instances import instance_of
from tercel_core.spec.instances import Instance
from tercel_core.tasks.instance_segmentation.network import Votes
from tercel_core.tasks.objects.records import Detections, Resized

ROUNDS, MOST_PROPOSALS, MOST_OBJECTS, SUPPRESSION_IOU = 2, 10_000, 3000, 0.5
# A cell this likely on an object may propose a box, and one this likely may join a box.
PROPOSING, JOINING = 0.4, 0.05
# A cell joins no box that is less like its own, and a box that its cells fill less is dropped.
LEAST_IOU, LEAST_FILLED = 0.15, 0.45
# How far beyond a box its cells are looked for, as a share of its sides.
MARGIN = 0.15
Window = tuple[slice, slice]


def decode(votes: Votes, given: Resized, classes: list[str]) -> Detections:
    """`votes` are those of one image, with its padding."""
    cells = Cells(votes, given.pixels.shape[:2])
    boxes = cells.proposals()
    # Cells between two objects propose a box around both, which then wins only a sliver.
    filled = cells.filled(cells.joined(boxes), boxes)
    boxes = boxes[filled >= LEAST_FILLED]
    numbers = cells.joined(boxes)
    filled, found = cells.filled(numbers, boxes), []
    for at, window in enumerate(ndimage.find_objects(numbers)):
        if window:
            label, score = cells.verdict(window, numbers[window] == at + 1)
            if instance := cells.instance(numbers, at + 1, window, classes[label], given):
                found.append((score * float(filled[at]), label, instance))
    found.sort(key=lambda each: -each[0])
    return Detections(
        np.array([each[2][1:5] for each in found], np.float32).reshape(-1, 4),
        np.array([each[0] for each in found], np.float32),
        np.array([each[1] for each in found], np.int64),
        tuple(each[2] for each in found),
        (given.height, given.width),
    )


class Cells:
    def __init__(self, votes: Votes, shape: tuple[int, ...]) -> None:
        self._stride = stride = votes.foreground.shape[2] // votes.boxes.shape[2]
        rows, columns = (-(-side // stride) for side in shape)

        def inside(values: Tensor) -> np.ndarray:
            return values[0, :, :rows, :columns].nan_to_num().cpu().numpy()

        self._pixels = Image.fromarray(votes.foreground[0, 0].contiguous().cpu().numpy())
        self._foreground = inside(functional.max_pool2d(votes.foreground, stride).sigmoid())[0]
        self._quality = inside(votes.quality.sigmoid())[0] * self._foreground
        self._classes = inside(votes.logits.softmax(1))
        self._boxes = inside(votes.boxes).clip(
            0, np.tile(shape[::-1], 2)[:, None, None].astype("f4")
        )

    def proposals(self) -> np.ndarray:
        """A small object's best cell may lie beside a better one of its neighbour's.

        So cells that no box has explained propose again.
        """
        boxes, is_open = np.zeros((0, 4), np.float32), self._foreground > PROPOSING
        for _ in range(ROUNDS):
            if len(boxes):
                is_open &= self.joined(boxes, SUPPRESSION_IOU) == 0
            quality = self._quality * is_open
            is_peak = is_open & (quality == ndimage.maximum_filter(quality, 3))
            best = np.argsort(-quality[is_peak], kind="stable")[:MOST_PROPOSALS]
            ranked = torch.from_numpy(np.r_[boxes, self._boxes[:, is_peak].T[best]])
            kept = nms(ranked, -torch.arange(len(ranked)).float(), SUPPRESSION_IOU)
            boxes = ranked[kept[:MOST_OBJECTS]].numpy()
        return boxes

    def joined(self, boxes: np.ndarray, least_iou: float = LEAST_IOU) -> np.ndarray:
        """Each cell's box, counted from 1, or 0."""
        numbers = np.zeros(self._quality.shape, np.int32)
        likest = np.where(self._foreground > JOINING, least_iou, np.inf)
        margins = MARGIN * (boxes[:, 2:] - boxes[:, :2])
        starts = ((boxes[:, :2] - margins) / self._stride).clip(min=0).astype(int)
        ends = ((boxes[:, 2:] + margins) / self._stride).astype(int) + 1
        for at, box in enumerate(boxes):
            window = slice(starts[at, 1], ends[at, 1]), slice(starts[at, 0], ends[at, 0])
            iou = _iou(self._boxes[:, *window], box[:, None, None])
            numbers[window][iou > likest[window]] = at + 1
            np.maximum(likest[window], iou, out=likest[window])
        return numbers

    def filled(self, numbers: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Each box's IoU with the box around its cells."""
        around = np.zeros_like(boxes)
        for at, window in enumerate(ndimage.find_objects(numbers * (self._foreground > 0.5))):
            if window:
                around[at] = window[1].start, window[0].start, window[1].stop, window[0].stop
        return _iou(around.T * self._stride, boxes.T)

    def verdict(self, window: Window, own: np.ndarray) -> tuple[int, float]:
        weights = self._foreground[window] * own
        votes = (self._classes[:, *window] * self._quality[window] * weights).sum((1, 2))
        return int(votes.argmax()), float(votes.max() / weights.sum())

    def instance(
        self, numbers: np.ndarray, number: int, window: Window, label: str, given: Resized
    ) -> Instance | None:
        """At the original's size. Interpolating its lead over other objects smooths its border."""
        top, left = (max(0, side.start - 1) for side in window)
        part = numbers[top : window[0].stop + 1, left : window[1].stop + 1]
        lead = np.where(part == number, 1, np.where(part, -1, -0.2)).astype(np.float32)
        cells = np.array([left, top, left + part.shape[1], top + part.shape[0]])
        exact = cells * self._stride / given.scale
        corners = np.r_[np.ceil(exact[:2]), np.minimum(exact[2:], (given.width, given.height))]
        x0, y0, x1, y1 = corners.astype(int).tolist()
        if x1 <= x0 or y1 <= y0:
            return None
        size, pixels = (x1 - x0, y1 - y0), np.array([x0, y0, x1, y1]) * given.scale
        within = pixels / self._stride - np.tile(cells[:2], 2)
        is_own = _enlarged(Image.fromarray(lead), within, size) > 0
        inside = is_own & (_enlarged(self._pixels, pixels, size) > 0)
        return instance_of(label, inside, (y0, x0), (given.height, given.width))


def _enlarged(values: Image.Image, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    corners = tuple(box.clip(0, values.size * 2).tolist())
    return np.asarray(values.resize(size, Image.Resampling.BILINEAR, corners))


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The corners are the first axis."""
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    shared = np.maximum(sides, 0).prod(0)
    areas = (first[2:] - first[:2]).prod(0) + (second[2:] - second[:2]).prod(0)
    return np.asarray(shared / (areas - shared + 1e-6))

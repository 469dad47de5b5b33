"""From a file to a point. Validation, evaluation and serving all go through this."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tercel_core.analysis.traits import Traits, look_of
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.spec.predictions import AnswerOptions
from tercel_core.tasks.architecture import ModelSettings
from tercel_core.tasks.model import Graph, Model
from tercel_keypoints.reader import Point
from tercel_keypoints.schema import PointPrediction
from tercel_keypoints.scorer import PointScorer

# Square pixels, and the width and height that the image had.
Square = tuple[np.ndarray, tuple[int, int]]


class PointSettings(ModelSettings):
    image_size: int
    hit_radius: float


class PointGraph(Graph):
    """What is exported to ONNX."""

    input_type = torch.uint8

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.network(pixels.permute(0, 3, 1, 2).float() / 255),)


class PointModel(Model[Point, Square, Point]):
    task, settings_type, batch_size = "keypoint", PointSettings, 16

    def graph(self) -> Graph:
        return PointGraph(self.network, {0: "image"}, {"points": {0: "image"}})

    def read(self, source: Source) -> Square:
        picture = read_picture(source, self.config.intensity)
        pixels = np.array(picture.image.resize((self.config.image_size,) * 2))
        return pixels, (picture.width, picture.height)

    def infer(self, inputs: Sequence[Square]) -> list[Point]:
        pixels, sizes = zip(*inputs, strict=True)
        (shares,) = self.run(torch.from_numpy(np.stack(pixels)).to(self.device))
        return [(x, y) for x, y in (shares.cpu().numpy() * sizes).tolist()]

    def answer(
        self, filename: str, given: Square, output: Point, options: AnswerOptions
    ) -> PointPrediction:
        (width, height), (x, y) = given[1], output
        return PointPrediction(filename=filename, width=width, height=height, x=x, y=y)

    def traits(self, sample: Sample[Point], given: Square) -> Traits:
        return look_of(given[0].mean(2))

    def scorer(self, manifest: Manifest[Point]) -> PointScorer:
        return PointScorer(self.config.hit_radius)

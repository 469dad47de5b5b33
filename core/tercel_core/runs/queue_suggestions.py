"""A trained model's answers for queued images, each worked out once."""

import base64
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tercel_core.analysis.answers import Answer, gist_of
from tercel_core.data.decoding.images import read_picture
from tercel_core.data.manifest import Sample
from tercel_core.data.stamps import Memo
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.predictor import Predictor
from tercel_core.runs.reread import CheckedFiles
from tercel_core.spec.labelling import QueuedImage
from tercel_core.spec.predictions import FailedPrediction

MOST_REMEMBERED = 500


class Suggester:
    """`stored` gives the answer that an image got when this model captured it."""

    def __init__(
        self,
        name: str,
        bundle: Path,
        files: CheckedFiles,
        key: object,
        stored: Callable[[str], Answer | None],
    ) -> None:
        self.name, self._bundle, self._files, self._stored = name, bundle, files, stored
        self._memo = Memo(["suggestions", key], files.context)
        self._known: dict[str, tuple[Answer | None, float]] = self._memo.read() or {}

    @cached_property
    def trained_on(self) -> int:
        return len(BundleFile(self._bundle).digests("train"))

    @property
    def doubts(self) -> dict[str, float]:
        return {digest: doubt for digest, (answer, doubt) in self._known.items() if answer}

    def answer(self, image: QueuedImage) -> Answer | None:
        answer = self._known.get(image.digest, (None,))[0] or self._stored(image.digest)
        return answer and answer | {"filename": image.sample}

    def predict(self, images: Sequence[QueuedImage], at_least: int, seconds: float) -> None:
        """The first `at_least` whatever the time, which counts from when the model is loaded."""
        due = [
            (position, image)
            for position, image in enumerate(images)
            if image.digest not in self._known and not self._stored(image.digest)
        ]
        if not due or (due[0][0] >= at_least and not seconds):
            return
        samples = self._files.some([image.number for _, image in due])[1]
        self._predictor.runtime()
        deadline = time.monotonic() + seconds
        for position, image in self._files.context.track("predicting", due, len(due)):
            if position >= at_least and time.monotonic() > deadline:
                break
            if sample := samples.get(image.number):
                self._known[image.digest] = self._predicted(sample)
        self._memo.write(dict([*self._known.items()][-MOST_REMEMBERED:]))

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._bundle)

    def _predicted(self, sample: Sample[Any]) -> tuple[Answer | None, float]:
        if not (answer := self._answer_for(sample.path)):
            return None, 0
        return answer, self._unsteadiness(sample, answer) or gist_of(answer).doubt

    def _answer_for(self, file: Path | bytes) -> Answer | None:
        (answer,) = self._predictor.predict([("", file)])
        return None if isinstance(answer, FailedPrediction) else answer.model_dump(mode="json")

    def _unsteadiness(self, sample: Sample[Any], answer: Answer) -> float:
        """A mask comes without scores. Its doubt is how far its mirror image's differs from it."""
        if not answer.get("mask_png"):
            return 0
        picture = read_picture(sample.path, self._predictor.model.config.intensity).image
        ImageOps.mirror(picture).save(file := BytesIO(), "BMP")
        if not (mirrored := self._answer_for(file.getvalue())):
            return 0
        one, other = (
            np.asarray(Image.open(BytesIO(base64.b64decode(each["mask_png"]))))
            for each in (answer, mirrored)
        )
        other = other[:, ::-1]
        return float((one != other).sum() / max(1, ((one > 0) | (other > 0)).sum()))

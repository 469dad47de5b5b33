"""Runs a model on files. Scoring and serving share this path, so they cannot disagree."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from tercel_core.data.images import Source
from tercel_core.engine.memory import in_halves_if_needed
from tercel_core.engine.precision import exact_inference
from tercel_core.errors import TercelError
from tercel_core.inference.bundle import load_bundle
from tercel_core.spec.predictions import AnswerOptions, FailedPrediction, Prediction
from tercel_core.spec.results import Notice
from tercel_core.tasks.base import AnyModel


def infer_all(model: AnyModel, inputs: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each input with its output, in evaluation mode and in fp32."""
    model.network.eval()
    remaining = iter(inputs)
    while batch := list(islice(remaining, model.batch_size)):
        with exact_inference(model.device):
            outputs = in_halves_if_needed(model.infer, batch)
        yield from zip(batch, outputs, strict=True)


class Predictor:
    def __init__(self, bundle: Path | str, device: str = "cpu") -> None:
        self.model = load_bundle(Path(bundle), device).model

    @property
    def size_in_bytes(self) -> int:
        return sum(value.nbytes for value in self.model.network.state_dict().values())

    def predict(
        self, files: Sequence[tuple[str, Source]], min_score: float | None = None
    ) -> list[Prediction | FailedPrediction]:
        """An answer for each (name, path or bytes), in order. An unreadable one gets its error."""
        answers: dict[int, Prediction | FailedPrediction] = {}
        readable: list[int] = []
        options = AnswerOptions(min_score=min_score)

        def inputs() -> Iterator[Any]:
            for position, (name, source) in enumerate(files):
                try:
                    given = self.model.read(source)
                except TercelError as error:
                    notice = Notice(code=error.code, detail=f"{name}: {error.detail}.")
                    answers[position] = FailedPrediction(filename=name, error=notice)
                else:
                    readable.append(position)
                    yield given

        for done, (given, output) in enumerate(infer_all(self.model, inputs())):
            position = readable[done]
            answers[position] = self.model.answer(files[position][0], given, output, options)
        return [answers[position] for position in range(len(files))]

"""Runs a model on files. Scoring and serving share this path, so they cannot disagree."""

import copy
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from tercel_core.data.decoding.cases import Case
from tercel_core.data.decoding.signatures import Source
from tercel_core.engine.memory import in_halves_if_needed
from tercel_core.engine.precision import exact_inference
from tercel_core.errors import TercelError
from tercel_core.files import fingerprint
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.observing import Observer
from tercel_core.inference.runtimes import (
    ActiveCalls,
    Runtime,
    approximate_runtimes,
    cpu_kind,
    plain_runtime,
    quickest,
)
from tercel_core.spec.monitoring import Observation
from tercel_core.spec.predictions import AnswerOptions, FailedPrediction, ImageAnswer
from tercel_core.spec.results import Notice
from tercel_core.spec.serving import Mode
from tercel_core.tasks.model import AnyModel

# A runtime keeps two sessions, each with the weights in its own layout.
COPIES_PER_RUNTIME = 2
FIRST_FRAME_ONLY = Notice(
    code="several_frames",
    detail="The file has several frames, and only the first was read. Send each as a file.",
)

log = logging.getLogger(__name__)


def infer_all(model: AnyModel, inputs: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each input with its output, in evaluation mode and in fp32."""
    if model.runtime is None:
        model.network.eval()
    remaining = iter(inputs)
    while batch := list(islice(remaining, model.batch_size)):
        with exact_inference(model.device):
            outputs = in_halves_if_needed(model.infer, batch)
        yield from zip(batch, outputs, strict=True)


def running_on(model: AnyModel, runtime: Any) -> AnyModel:
    """The same model, with its graph run by something else."""
    twin = copy.copy(model)
    twin.runtime, twin.runtime_name = runtime, getattr(runtime, "name", "")
    return twin


class Predictor:
    """Any number of threads may predict at once. `crowd` counts them, to share the cores out."""

    def __init__(
        self, bundle: Path | str, device: str = "cpu", crowd: ActiveCalls | None = None
    ) -> None:
        self._file, self._calls = BundleFile(Path(bundle)), crowd
        loaded = load_bundle(self._file, device)
        self.model, self._release = loaded.model, loaded.release
        self._chosen: dict[Mode, Runtime] = {}
        self._choosing, self._observer = threading.RLock(), Observer(self.model)

    @property
    def fingerprint(self) -> str:
        """The same for two files that give the same answers."""
        return fingerprint([self._file.record[part] for part in ("sha256", "classes", "settings")])

    @property
    def size_in_bytes(self) -> int:
        weights = sum(value.nbytes for value in self.model.network.state_dict().values())
        names = {runtime.name for runtime in list(self._chosen.values())}
        return weights * (1 + COPIES_PER_RUNTIME * sum("torch" not in name for name in names))

    def runtime(self, mode: Mode = "exact") -> Runtime:
        """The quickest on this machine of those that passed their checks, timed at first use."""
        if mode not in self._chosen:
            with self._choosing:
                if mode not in self._chosen:
                    self._chosen[mode] = self._choose(mode)
        return self._chosen[mode]

    def running(self, mode: Mode) -> AnyModel:
        return running_on(self.model, self.runtime(mode))

    def predict(
        self,
        files: Sequence[tuple[str, Source]],
        min_score: float | None = None,
        mode: Mode = "exact",
    ) -> list[ImageAnswer | FailedPrediction]:
        """An answer for each (name, path or bytes), in order. An unreadable one gets its error."""
        return self.predict_cases([Case([name], file) for name, file in files], min_score, mode)

    def predict_cases(
        self,
        cases: Sequence[Case],
        min_score: float | None = None,
        mode: Mode = "exact",
        previews: int = 0,
        observations: dict[int, Observation] | None = None,
    ) -> list[ImageAnswer | FailedPrediction]:
        """The same for what `model.cases` gives. An answer for several files lists them.

        The first `previews` answers get a `preview`. `observations` is filled by their positions.
        """
        answers: dict[int, ImageAnswer | FailedPrediction] = {}
        readable: list[int] = []
        model, options = self.running(mode), AnswerOptions(min_score=min_score)

        def inputs() -> Iterator[Any]:
            for position, case in enumerate(cases):
                try:
                    given = model.read_case(case.source)
                except TercelError as error:
                    name = case.names[0]
                    notice = Notice(code=error.code, detail=f"{name}: {error.detail}.")
                    answers[position] = FailedPrediction(filename=name, error=notice)
                else:
                    readable.append(position)
                    yield given

        for done, (given, output) in enumerate(infer_all(model, inputs())):
            position = readable[done]
            case = cases[position]
            answers[position] = answer = model.answer(case.names[0], given, output, options)
            if observations is not None:
                observations[position] = self._observer(given, output, answer)
            if model.reads_only_first_frame(case.source):
                answer.warnings = [FIRST_FRAME_ONLY]
            if position < previews:
                with suppress(TercelError):  # A package's task may read files that are no images.
                    answer.preview = model.preview(case.source, given, output)
        return [
            answers[at].model_copy(update={"files": case.names}) if case.names[1:] else answers[at]
            for at, case in enumerate(cases)
        ]

    def _choose(self, mode: Mode) -> Runtime:
        device, graph = self.model.device, self.model.graph()
        usable = [c.name for c in self._release.runtimes if c.passed and c.mode == mode]
        usable = [name for name in usable if name.endswith(device.type)]
        if mode == "fast":
            usable = [name for name in usable if name in approximate_runtimes(device)]
            if not usable:
                return self.runtime("exact")
        plain = Runtime(plain_runtime(device), self.model, self._file.graph, self._calls)
        if not usable:
            return plain
        example = torch.zeros(self._release.example_shape, dtype=graph.input_type, device=device)
        if mode == "fast":
            best = quickest([self.runtime("exact"), *self._working(usable, example)], example)
        elif timed := self._release.quickest_on.get(cpu_kind()):
            best = next(self._working([name for name in usable if name == timed], example), plain)
        else:
            best = quickest([*self._working(usable, example), plain], example)
        if self._calls and best is not self._chosen.get("exact"):
            best.prepare_for_concurrency()
        return best

    def _working(self, names: list[str], example: torch.Tensor) -> Iterator[Runtime]:
        for name in names:
            try:
                (runtime := Runtime(name, self.model, self._file.graph, self._calls))(example)
            except Exception as error:  # It passed on the worker, but this machine may differ.
                log.warning("%s cannot run this model here: %.300s", name, error)
            else:
                yield runtime

"""What a task supplies. A new task is a folder that implements this, and one registration."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from tercel_core.analysis.traits import Traits
from tercel_core.context import RunContext
from tercel_core.data.images import Source
from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.data.walk import File
from tercel_core.engine.workload import Workload
from tercel_core.spec.job import JobSpec
from tercel_core.spec.predictions import AnswerOptions, Prediction
from tercel_core.spec.results import MOST_BAD_CASES, Notice, Scores
from tercel_core.spec.review import Decision
from tercel_core.spec.serving import Results
from tercel_core.tasks.analyser import Analyser, Outcome, Suspect

Input = TypeVar("Input")
Output = TypeVar("Output")


class Scorer(ABC, Generic[Target, Input, Output]):
    """Compares outputs with targets. Classes are matched by name."""

    # The words for a mean of qualities, and how many outcomes a review draws.
    measure: ClassVar[str]
    most_pictures: ClassVar[int]

    def expect_review(self) -> None:
        """Keep what `most_pictures` drawings need, and not just the worst few's."""

    @abstractmethod
    def add(self, sample: Sample[Target], given: Input, output: Output) -> None: ...

    @abstractmethod
    def absorb(self, other: Self) -> None:
        """Count the samples that another scorer was given, after these. Scorers are pickled."""

    def calibrate(self) -> None:
        """Let these samples, which are validation's, set what the model has to be set."""

    @abstractmethod
    def scores(self) -> Scores: ...

    @abstractmethod
    def outcomes(self) -> Iterator[Outcome]:
        """Every sample's: the mistakes, the worst first, and then the others."""

    def worst(self) -> list[Outcome]:
        first = islice(self.outcomes(), MOST_BAD_CASES)
        return [outcome for outcome in first if outcome.case.kind != "correct"]

    def suspects(self, among: Self) -> list[Suspect]:
        """Labels that the model disputes, by what these held-out samples show of its trust."""
        return []

    @abstractmethod
    def results(self) -> Results: ...

    def warnings(self, is_validation: bool) -> list[Notice]:
        """What a user should know that the scores do not show."""
        return []


Axes = dict[int, str]
Infer = Callable[[Any, Iterable[Any]], Iterator[tuple[Any, Any]]]


class Graph(nn.Module):
    """The part of a model that is exported: from one tensor to a tuple of them."""

    input_type = torch.float32

    def __init__(self, network: nn.Module, free_axes: Axes, outputs: dict[str, Axes]) -> None:
        """The input's axes whose size may vary, and each output's."""
        super().__init__()
        self.network, self.free_axes, self.outputs = network, free_axes, outputs
        self.training = network.training
        # What a free axis's size must be a multiple of.
        self.size_steps: dict[int, int] = {}


class Model(ABC, Generic[Target, Input, Output]):
    """A network with its preprocessing and decoding. Validation, evaluation and serving use it."""

    task: ClassVar[str]
    # The name of the network's layer whose last rows are the classes'.
    class_layer: ClassVar[str]
    # How many inputs `infer` is given at once.
    batch_size: int
    classes: list[str]
    network: nn.Module
    # What it keeps of its training data, beside the weights.
    references: dict[str, np.ndarray] = {}  # noqa: RUF012
    # Runs the graph in PyTorch's place.
    runtime: Callable[[Tensor], list[Tensor]] | None = None
    runtime_name = ""

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What `Task.load` needs, beside the classes, to build this model again. Plain JSON."""

    def describe(self) -> dict[str, Any]:
        """What a program needs beside the exported graph, to answer as this model does."""
        return self.settings()

    @abstractmethod
    def graph(self) -> Graph: ...

    def run(self, inputs: Tensor) -> list[Tensor]:
        return self.runtime(inputs) if self.runtime else list(self.graph()(inputs))

    def reference_samples(self, manifest: Manifest[Target]) -> int:
        """How many samples `learn_references` goes through."""
        return 0

    def learn_references(
        self, manifest: Manifest[Target], infer: Infer, context: RunContext
    ) -> None:
        """Fill `references`, once the weights are final."""

    def adapt_references(
        self, twin: Self, manifest: Manifest[Target], infer: Infer, context: RunContext
    ) -> None:
        """Add what `twin` needs, which is this model on an approximate runtime."""

    @abstractmethod
    def read(self, source: Source) -> Input:
        """Decode and preprocess one file."""

    def read_sample(self, sample: Sample[Target], manifest: Manifest[Target]) -> Input:
        """The same for scoring, where a task may add what its scorer needs."""
        return self.read(sample.path)

    @abstractmethod
    def traits(self, sample: Sample[Target], given: Input) -> Traits:
        """What a scored sample is like; see `review.slices` for the names."""

    @abstractmethod
    def infer(self, inputs: Sequence[Input]) -> list[Output]: ...

    @abstractmethod
    def answer(
        self, filename: str, given: Input, output: Output, options: AnswerOptions
    ) -> Prediction: ...

    @abstractmethod
    def scorer(self, manifest: Manifest[Target]) -> Scorer[Target, Input, Output]: ...


AnyModel = Model[Any, Any, Any]


@dataclass(frozen=True)
class Setup:
    model: AnyModel
    workload: Workload
    # What `model.read` gives for each validation sample, where a task has it at hand.
    validation_inputs: Callable[[], Iterable[Any]] | None = None
    analyser: Analyser = field(default_factory=Analyser)


class Task(ABC, Generic[Target]):
    name: ClassVar[str]
    # The first ranks checkpoints, unless the spec names another.
    metrics: ClassVar[tuple[str, ...]]
    normalisations: ClassVar[tuple[str, ...]] = ("backbone", "imagenet", "dataset", "none")
    # Spec fields, as "train.label_smoothing", that mean nothing to a task that lacks them.
    own_fields: ClassVar[tuple[str, ...]]

    @abstractmethod
    def recognises(self, files: list[File]) -> bool: ...

    @abstractmethod
    def read(self, files: list[File], spec: JobSpec, context: RunContext) -> Manifest[Target]:
        """The checked data set to train on."""

    @abstractmethod
    def read_for(
        self, model: AnyModel, files: list[File], spec: JobSpec, context: RunContext
    ) -> Manifest[Target]:
        """The checked data set to score a model on, with classes that it lacks reported."""

    def conditions(
        self, spec: JobSpec, samples: list[Sample[Target]]
    ) -> dict[str, list[Sample[Target]]]:
        """The samples under each further condition that an evaluation asks for."""
        return {}

    def correct(self, sample: Sample[Target], decision: Decision) -> Sample[Target] | None:
        """The sample with a new label or box. None if the decision does not apply to it."""
        return None

    def analyser(self, training: Callable[[], list[Sample[Target]]]) -> Analyser:
        """For an evaluation. `training` gives the model's training samples that can be found."""
        return Analyser()

    @abstractmethod
    def count_classes(
        self, manifest: Manifest[Target], samples: list[Sample[Target]]
    ) -> Counter[str]:
        """How much of each class these samples hold."""

    @abstractmethod
    def review(self, manifest: Manifest[Target]) -> Manifest[Target]:
        """Add the findings that depend on the split."""

    @abstractmethod
    def resolve(
        self, spec: JobSpec, manifest: Manifest[Target], device: torch.device, context: RunContext
    ) -> JobSpec:
        """Fill the open fields from the data and the hardware. Filled ones are never changed."""

    @abstractmethod
    def prepare(
        self, spec: JobSpec, manifest: Manifest[Target], device: torch.device, context: RunContext
    ) -> Setup:
        """Build the model on the device, and cache its data."""

    @abstractmethod
    def load(self, classes: list[str], settings: dict[str, Any]) -> AnyModel:
        """An untrained model of the same shape, built with no hub and no data."""

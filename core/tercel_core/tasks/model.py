"""What a task's model does, from a file to an answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self

import numpy as np
import torch
from torch import Tensor, nn

from tercel_core.analysis.traits import Traits
from tercel_core.context import Reporter
from tercel_core.data.decoding.cases import Case, Named, Stack
from tercel_core.data.decoding.signatures import Source
from tercel_core.data.decoding.volumes import has_more_frames
from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.spec.layers import Layers
from tercel_core.spec.predictions import AnswerOptions, ImageAnswer
from tercel_core.tasks.architecture import Architecture, ModelSettings, architecture_named
from tercel_core.tasks.scorer import Input, Output, Scorer
from tercel_core.tasks.viewing import FOR_PREVIEW, image_layers

Axes = dict[int, str]
Watcher = Callable[[Sample[Any], Any, Any], None]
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
    settings_type: ClassVar[type[ModelSettings]]
    # How many inputs `infer` is given at once.
    batch_size = 1
    # Runs the graph in PyTorch's place.
    runtime: Callable[[Tensor], list[Tensor]] | None = None
    runtime_name = ""

    def __init__(self, classes: list[str], config: Any, weights: Path | None = None) -> None:
        self.classes, self.config = classes, config
        architecture = architecture_named(self.task, config.architecture)
        self.network: Architecture = architecture(config, len(classes), weights)
        # What it keeps of its training data, beside the weights.
        self.references: dict[str, np.ndarray] = {}

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def describe(self) -> dict[str, Any]:
        """What a program needs beside the exported graph, to answer as this model does."""
        return dict(self.config.model_dump(mode="json"))

    @abstractmethod
    def graph(self) -> Graph: ...

    def run(self, inputs: Tensor) -> list[Tensor]:
        return self.runtime(inputs) if self.runtime else list(self.graph()(inputs))

    def reference_samples(self, manifest: Manifest[Target]) -> int:
        """How many samples `learn_references` runs the network on."""
        return 0

    def validation_watcher(self, manifest: Manifest[Target]) -> Watcher:
        """Is shown validation's outputs in final scoring, so that references need no other pass."""
        return lambda sample, given, output: None

    def learn_references(self, manifest: Manifest[Target], infer: Infer, context: Reporter) -> None:
        """Fill `references`, once the weights are final."""

    def adapt_references(
        self, twin: Self, manifest: Manifest[Target], infer: Infer, context: Reporter
    ) -> None:
        """Add what `twin` needs, which is this model on an approximate runtime."""

    @abstractmethod
    def read(self, source: Source) -> Input:
        """Decode and preprocess one file."""

    def cases(self, files: Named) -> list[Case]:
        """Which files are one input together, as a DICOM series is. By default none."""
        return [Case([name], source) for name, source in files]

    def read_case(self, source: Source | Stack) -> Input:
        assert not isinstance(source, Stack)
        return self.read(source)

    def reads_only_first_frame(self, source: Source | Stack) -> bool:
        return not isinstance(source, Stack) and has_more_frames(source)

    def read_sample(self, sample: Sample[Target], manifest: Manifest[Target]) -> Input:
        """The same for scoring, where a task may add what its scorer needs."""
        return self.read(sample.path)

    @abstractmethod
    def traits(self, sample: Sample[Target], given: Input) -> Traits:
        """What a scored sample is like; see `analysis.slices` for the names."""

    def pixels(self, given: Input) -> np.ndarray | None:
        """As (row, column, channel). Drift is told by these, by `features` and by the answers."""
        return getattr(given, "pixels", None)

    def features(self, output: Output) -> np.ndarray | None:
        """One vector for the whole image, where the graph gives one."""
        return getattr(output, "features", None)

    @abstractmethod
    def infer(self, inputs: Sequence[Input]) -> list[Output]: ...

    @abstractmethod
    def answer(
        self, filename: str, given: Input, output: Output, options: AnswerOptions
    ) -> ImageAnswer: ...

    def preview(self, source: Source | Stack, given: Input, output: Output) -> Layers:
        """The decoded pixels that an answer's coordinates refer to."""
        assert not isinstance(source, Stack)
        return image_layers(source, self.config, FOR_PREVIEW)

    @abstractmethod
    def scorer(self, manifest: Manifest[Target]) -> Scorer[Target, Input, Output]: ...


AnyModel = Model[Any, Any, Any]

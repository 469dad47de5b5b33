"""What a task supplies. docs/extending.md shows how to add one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic

import torch

from tercel_core.backbones.backbone import Backbone
from tercel_core.backbones.weights import Spec, starting_weights
from tercel_core.context import Workspace
from tercel_core.data.labelled import Decoded, label_fields
from tercel_core.data.manifest import Manifest, Sample, Target
from tercel_core.data.walk import File
from tercel_core.engine.precision import place
from tercel_core.engine.workload import Workload
from tercel_core.errors import InvalidInput
from tercel_core.spec.annotations import Annotation
from tercel_core.spec.review import Decision
from tercel_core.spec.tasks import TaskSchema, schema_of
from tercel_core.tasks.analyser import Analyser
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.search import Proposal, Search


@dataclass(frozen=True)
class Setup:
    model: AnyModel
    workload: Workload
    # What `model.read` gives for each validation sample, where a task has it at hand.
    validation_inputs: Callable[[], Iterable[Any]] | None = None
    analyser: Analyser = field(default_factory=Analyser)


class Task(ABC, Generic[Target, Spec]):
    """A task's package has one as `TASK`, in its `task` module."""

    model: ClassVar[type[AnyModel]]
    # With fewer in the training split, as `count_classes` counts them, training is refused.
    fewest_classes: ClassVar[int] = 0

    @property
    def name(self) -> str:
        return self.model.task

    @property
    def schema(self) -> TaskSchema:
        return schema_of(self.name)

    @abstractmethod
    def read(self, files: list[File], spec: Spec, context: Workspace) -> Manifest[Target]:
        """The checked data set to train on."""

    def read_for(
        self, model: AnyModel, files: list[File], spec: Spec, context: Workspace
    ) -> Manifest[Target]:
        """The checked data set to score a model on, with classes that it lacks reported."""
        return self.read(files, spec, context)

    def read_added(
        self, files: list[File], spec: Spec, known: Manifest[Target], context: Workspace
    ) -> Manifest[Target]:
        """Labelled files that join the `known` ones. They need not show every class."""
        manifest = self.read(files, spec, context)
        are_numbered = all(c.isdecimal() and c not in known.classes for c in manifest.classes)
        named = spec.replace(classes=known.classes)
        return self.read(files, named, context) if are_numbered else manifest

    def with_classes(self, manifest: Manifest[Target], classes: list[str]) -> Manifest[Target]:
        """The same labels, under a list that has all its classes and may have more."""
        return replace(manifest, classes=classes)

    def known_to(self, model: AnyModel, manifest: Manifest[Target]) -> Manifest[Target]:
        """Without the labels that the model cannot be scored on, which are reported."""
        return manifest

    def conditions(
        self, spec: Spec, samples: list[Sample[Target]]
    ) -> dict[str, list[Sample[Target]]]:
        """The samples under each further condition that an evaluation asks for."""
        return {}

    def correct(self, sample: Sample[Target], decision: Decision) -> Sample[Target] | None:
        """The sample with a new label or box. None if the decision does not apply to it."""
        return None

    def annotate(
        self, sample: Sample[Any], annotation: Annotation, classes: list[str]
    ) -> Sample[Target] | None:
        """As `correct`, for a whole label. The sample's target is None if it had none."""
        return None

    def analyser(self, training: Callable[[], list[Sample[Target]]]) -> Analyser:
        """For an evaluation. `training` gives the model's training samples that can be found."""
        return Analyser()

    @abstractmethod
    def count_classes(
        self, manifest: Manifest[Target], samples: list[Sample[Target]]
    ) -> Counter[str]:
        """How much of each class these samples hold."""

    def class_values(self, manifest: Manifest[Target]) -> dict[str, int | str] | None:
        """Where labels are stored as values or colours, the one that was read as each class."""
        return None

    def describe(self, sample: Sample[Target], manifest: Manifest[Target]) -> dict[str, Any]:
        """Its labels, as the fields of a `ReadSample`."""
        counts = self.count_classes(manifest, [sample])
        return {"classes": [name for name in counts if counts[name]]} | label_fields(sample.target)

    def label_file(self, sample: Sample[Target]) -> str | None:
        """The name by which findings refer to its labels, if they lie in a file of their own."""
        return None

    def files_of(self, sample: Sample[Target]) -> tuple[Path, ...]:
        """Those that `decode` opens."""
        return (sample.path,)

    def decode(
        self, sample: Sample[Target], manifest: Manifest[Target], at_least: int | None = None
    ) -> Decoded:
        """Its pixels, to be shown or exported. `at_least` is as `read_picture` has it."""
        return Decoded.of_picture(sample.path, manifest.intensity, at_least)

    def placed(self, manifest: Manifest[Target]) -> Manifest[Target]:
        """Move samples that the split has put where the task cannot use them."""
        return manifest

    def review(self, manifest: Manifest[Target]) -> Manifest[Target]:
        """Add the findings that depend on the split."""
        return manifest

    @abstractmethod
    def resolve(
        self, spec: Spec, manifest: Manifest[Target], device: torch.device, context: Workspace
    ) -> Spec:
        """Fill the open fields from the data and the hardware. Filled ones are never changed."""

    @abstractmethod
    def prepare(
        self, spec: Spec, manifest: Manifest[Target], device: torch.device, context: Workspace
    ) -> Setup:
        """Build the model, and cache its data."""

    def propose(self, search: Search) -> Proposal | None:
        """The next candidate, for a spec that leaves the network open. None ends the search."""
        return None

    def prepare_student(
        self,
        spec: Spec,
        manifest: Manifest[Target],
        device: torch.device,
        context: Workspace,
        teacher: AnyModel,
        unlabelled: list[Sample[None]],
    ) -> Setup:
        """As `prepare`, for a model that also learns from a teacher's answers."""
        raise InvalidInput("invalid_spec", f"teacher: {self.name} cannot be distilled. Drop it.")

    def build(
        self,
        spec: Spec,
        manifest: Manifest[Target],
        device: torch.device,
        context: Workspace,
        **of_the_data: Any,
    ) -> Any:
        """The model that a run starts from, on its device."""
        config = self.model.settings_type.of(spec, intensity=manifest.intensity, **of_the_data)
        model = self.model(manifest.classes, config, starting_weights(spec, context))
        for module in model.network.backbone.modules():
            if isinstance(module, Backbone):
                module.freeze(spec.network.frozen_stages or 0)
        place(model.network, device)
        return model


AnyTask = Task[Any, Any]

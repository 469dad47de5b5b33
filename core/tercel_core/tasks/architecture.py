"""What every architecture has. Each task has a subclass that says what it needs of a network."""

from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from torch import nn

from tercel_core.backbones.backbone import Backbone
from tercel_core.backbones.weights import Spec
from tercel_core.data.decoding.images import DECODER
from tercel_core.data.decoding.intensity import Range
from tercel_core.errors import InvalidInput
from tercel_core.spec.base import SpecPart, describe_errors
from tercel_core.spec.common import CommonSpec
from tercel_core.spec.tasks import architecture_modules
from tercel_core.spec.training import NetworkSpec
from tercel_core.tasks.normalize import Normalize


class ModelSettings(BaseModel):
    """What a bundle records to build its model again. The extra fields are its architecture's."""

    model_config = ConfigDict(extra="allow")

    architecture: str
    backbone: str
    blocks: list[int] | None = None
    intensity: Range | None
    decoder: int = DECODER

    @classmethod
    def of(cls, resolved: CommonSpec, **of_the_data: Any) -> Self:
        network = resolved.network
        fields = dict(resolved) | dict(resolved.dataset) | dict(resolved.train) | dict(network)
        own = architecture_named(str(resolved.task), str(network.architecture)).Settings
        wanted = {name: fields.get(name) for name in (*cls.model_fields, *own.model_fields)}
        known = {name: value for name, value in wanted.items() if name in fields}
        return cls.model_validate(known | (network.settings or {}) | of_the_data)


class Architecture(nn.Module):
    """A network. Its module names it as `ARCHITECTURE`."""

    class Settings(SpecPart):
        """Given in `network.settings`, or in `network` itself where a task has a field for one."""

    # The name of the layer whose last rows are the classes'.
    class_layer: ClassVar[str]
    more_class_layers: ClassVar[tuple[str, ...]] = ()
    backbone: nn.Module

    def __init__(
        self, config: ModelSettings, classes: int, weights: Path | None = None, channels: int = 3
    ) -> None:
        super().__init__()
        self.settings: Any = self.Settings.model_validate(
            {name: value for name, value in config if name in self.Settings.model_fields}
        )
        self.normalize = Normalize(channels)

    @classmethod
    def resolve(cls, spec: Spec, device: torch.device) -> Spec:
        """Fill the open fields for which it knows better than its task."""
        return spec

    @property
    def has_fixed_size(self) -> bool:
        return isinstance(self.backbone, Backbone) and self.backbone.has_fixed_size


def architecture_named(task: str, name: str) -> type[Architecture]:
    if name not in (known := architecture_modules(task)):
        raise InvalidInput(
            "unknown_architecture",
            f"network.architecture: {task} has no '{name}'. Use {', '.join(known)}, or install the "
            "package that adds it.",
        )
    architecture: type[Architecture] = import_module(known[name]).ARCHITECTURE
    return architecture


def with_architecture(spec: Spec, default: str, device: torch.device, *of_the_task: str) -> Spec:
    """State the architecture and all its settings. The task reads the named fields itself."""
    name = spec.network.architecture or default
    architecture = architecture_named(str(spec.task), name)
    spec = architecture.resolve(spec, device)
    in_network = type(spec.network).model_fields.keys() - {*NetworkSpec.model_fields, *of_the_task}
    given = spec.network.model_dump(include=in_network, exclude_none=True)
    try:
        chosen = dict(architecture.Settings.model_validate(given | (spec.network.settings or {})))
    except ValidationError as error:
        detail = f"The settings of the architecture '{name}': {describe_errors(error.errors())}"
        raise InvalidInput("invalid_spec", detail) from None
    flat = {field: chosen.pop(field) for field in in_network & chosen.keys()}
    network = spec.network.replace(**flat, architecture=name, settings=chosen or None)
    return spec.replace(network=network)

"""A model with all that it needs, saved to and loaded from one file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tercel_core.engine.precision import choose_device, place
from tercel_core.inference.bundle_file import OF_THE_TASK, Arrays, BundleFile, write_bundle
from tercel_core.spec.serving import Release
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.registry import task_named

# The steps of torch's and timm's random initialisation.
INITIALISERS = {"uniform_", "normal_", "kaiming_uniform_", "erfinv_", "mul_", "add_", "clamp_"}


@dataclass(frozen=True)
class Bundle:
    model: AnyModel
    spec: dict[str, Any]
    # Empty in the best checkpoint of a run that is still training.
    release: Release = field(default_factory=Release)


def save_bundle(bundle: Bundle, path: Path, attached: Arrays | None = None) -> None:
    model = bundle.model
    weights = {
        name: value.cpu().contiguous().numpy() for name, value in model.network.state_dict().items()
    }
    record = {
        "task": model.task,
        "classes": model.classes,
        "settings": model.config.model_dump(mode="json"),
        "spec": bundle.spec,
        "release": bundle.release.model_dump(mode="json"),
    }
    own = {OF_THE_TASK + name: array for name, array in model.references.items()}
    write_bundle(path, record, weights, own | (attached or {}))


def load_bundle(source: Path | BundleFile, device: str | None = "cpu") -> Bundle:
    file = source if isinstance(source, BundleFile) else BundleFile(source)
    record, weights = file.record, file.weights()
    with file.faults_named():
        task = task_named(record["task"])
        settings = {"decoder": 1, **record["settings"]}  # The first decoder was not recorded.
        config = task.model.settings_type(**settings)
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        model = _built(task.model, record["classes"], config, tensors)
        bundle = Bundle(model, record["spec"], Release.model_validate(record.get("release", {})))
    names = file.attached_names(OF_THE_TASK)
    model.references = {name.removeprefix(OF_THE_TASK): file.attached(name) for name in names}
    place(model.network.eval(), choose_device(device))
    return bundle


def as_served_on_cpu(model: AnyModel) -> AnyModel:
    """What loading its bundle would give. The model is left as it is."""
    weights = {name: value.cpu() for name, value in model.network.state_dict().items()}
    twin = _built(type(model), model.classes, model.config.model_copy(), weights)
    twin.references = model.references
    place(twin.network.eval(), torch.device("cpu"))
    return twin


def _built(
    kind: type[AnyModel], classes: list[str], config: Any, weights: Mapping[str, Tensor]
) -> AnyModel:
    # Building a network may draw numbers, which must not disturb a run's random stream.
    with torch.random.fork_rng(devices=[]), _WithoutInitialising():
        model = kind(classes, config)
    model.network.load_state_dict(weights, assign=True)
    return model


class _WithoutInitialising(TorchFunctionMode):
    """Leaves parameters unfilled. The meta device would also drop the buffers that no file has."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        target = args[0] if args else (kwargs or {}).get("tensor")
        if isinstance(target, nn.Parameter) and getattr(func, "__name__", "") in INITIALISERS:
            return target
        return func(*args, **(kwargs or {}))

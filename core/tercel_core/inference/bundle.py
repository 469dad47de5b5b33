"""A model with all that it needs, saved to and loaded from one file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from tercel_core.engine.precision import choose_device, place
from tercel_core.inference.bundle_file import Arrays, BundleFile, write_bundle
from tercel_core.spec.serving import Release
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.registry import task_named

OF_THE_TASK = "task/"


@dataclass(frozen=True)
class Bundle:
    model: AnyModel
    spec: dict[str, Any]
    # Empty in the best checkpoint of a run that is still training.
    release: Release = field(default_factory=Release)


def save_bundle(bundle: Bundle, path: Path, attached: Arrays | None = None) -> None:
    model = bundle.model
    weights = {
        name: value.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()
        for name, value in model.network.state_dict().items()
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
    # Building a network draws random weights, which must not disturb a run's random stream.
    with file.faults_named(), torch.random.fork_rng(devices=[]):
        task = task_named(record["task"])
        settings = {"decoder": 1, **record["settings"]}  # The first decoder was not recorded.
        model = task.model(record["classes"], task.model.settings_type(**settings))
        model.network.load_state_dict({name: torch.from_numpy(a) for name, a in weights.items()})
        bundle = Bundle(model, record["spec"], Release.model_validate(record.get("release", {})))
    names = file.attached_names(OF_THE_TASK)
    model.references = {name.removeprefix(OF_THE_TASK): file.attached(name) for name in names}
    place(model.network.eval(), choose_device(device))
    return bundle

"""Starts a run from an earlier model's weights."""

from pathlib import Path

import torch

from tercel_core.context import Reporter
from tercel_core.errors import InvalidInput, listing
from tercel_core.inference.bundle import load_bundle
from tercel_core.spec.job import JobSpec
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.model import AnyModel
from tercel_core.tasks.normalize import Normalize

# What the weights expect of their input. Rates and length are chosen anew.
INPUT_FIELDS = ("image_size", "tiled_size", "normalize", "window", "patch_size", "spacing", "plane")


def inherit_settings(spec: JobSpec, task: AnyTask, bundle: Path | None) -> JobSpec:
    if bundle is None:
        if spec.init_from:
            raise InvalidInput("invalid_spec", "init_from: pass its bundle as `earlier_model`.")
        return spec
    earlier = load_bundle(bundle)
    if earlier.model.task != task.name:
        raise InvalidInput(
            "incompatible_model",
            f"init_from: the model is for {earlier.model.task}, and the data for {task.name}. "
            "Name another model.",
        )
    network = spec.network.with_defaults(**earlier.spec["network"] | {"weights": None})
    network = network.with_defaults(architecture=earlier.model.config.architecture)
    for field in ("backbone", "architecture"):
        if getattr(network, field) != (had := getattr(earlier.model.config, field)):
            raise InvalidInput(
                "incompatible_model", f"network.{field}: init_from has '{had}'. Drop the field."
            )
    train = spec.train.with_defaults(**{f: earlier.spec["train"].get(f) for f in INPUT_FIELDS})
    return spec.replace(network=network, train=train, init_from=spec.init_from or bundle.name)


@torch.no_grad()
def take_weights(model: AnyModel, spec: JobSpec, bundle: Path, context: Reporter) -> None:
    """Classes keep their weights by name, whatever their order. New ones start afresh."""
    earlier = load_bundle(bundle)
    ours, theirs = model.network.state_dict(), earlier.model.network.state_dict()
    layers = (model.network.class_layer, *model.network.more_class_layers)
    outputs = {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
    rescaled = spec.train.normalize != earlier.spec["train"]["normalize"]
    own = {n for n, m in model.network.named_modules() if rescaled and isinstance(m, Normalize)}
    unfit = []
    for name, value in ours.items():
        given, is_output = theirs.get(name), name in outputs
        if given is None or given.shape[is_output:] != value.shape[is_output:]:
            unfit.append(name)
        elif is_output:
            rows, earlier_rows = _shared_rows(model, earlier.model, len(value))
            value[rows] = given[earlier_rows].to(value.device)
        elif name.partition(".")[0] not in own:
            value.copy_(given)
    if len(unfit) > len(ours) / 2:
        raise InvalidInput(
            "incompatible_model",
            f"init_from: {len(unfit)} of the network's {len(ours)} tensors have another shape in "
            "the earlier model. Drop the spec's network fields, or init_from.",
        )
    if unfit:
        context.warn(
            "weights_not_taken",
            f"{len(unfit)} of {len(ours)} tensors start afresh, as init_from has none of their "
            f"shape: {listing(unfit)}.",
        )


def _shared_rows(model: AnyModel, earlier: AnyModel, count: int) -> tuple[list[int], list[int]]:
    """The class layer's last rows are the classes'. Any before them serve all classes."""
    common = list(range(count - len(model.classes)))
    ours, theirs = (
        {name: row for row, name in enumerate(side.classes, len(common))}
        for side in (model, earlier)
    )
    shared = [name for name in ours if name in theirs]
    return common + [ours[name] for name in shared], common + [theirs[name] for name in shared]

"""Checks that a file holds a backbone's weights. timm would load whatever part of it fits."""

from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import safe_open

from tercel_core.backbones.own_weights import unusable
from tercel_core.errors import listing

# timm resizes these tables to the input, so they may come from a run at another size.
RESIZED = ("pos_embed", "relative_position_bias_table")
SHOWN = 3


def require_match(file: Path, backbone: str) -> None:
    """The classifier is dropped, so it may be missing or have any number of classes."""
    with torch.random.fork_rng(devices=[]):
        network: Any = timm.create_model(backbone, num_classes=0)
    head = _classifier_prefixes(network.pretrained_cfg.get("classifier"))
    wanted, given = (
        {k: v for k, v in tensors.items() if not k.startswith(head) and v.is_floating_point()}
        for tensors in (network.state_dict(), timm.models.load_state_dict(str(file)))
    )
    computed = {name for name, _ in network.named_buffers()}
    shared = [name for name in wanted if name in given and not name.endswith(RESIZED)]
    faults = {
        "missing": [name for name in wanted if name not in given],
        "unknown": [name for name in given if name not in wanted and name not in computed],
        "of another shape": [name for name in shared if given[name].shape != wanted[name].shape],
    }
    if found := [f"{len(n)} {what} ({listing(n, SHOWN)})" for what, n in faults.items() if n]:
        raise unusable(
            file,
            f"does not fit '{backbone}'. Of the tensors, there are {'; '.join(found)}. Set "
            "network.backbone to the file's network, and save its state dict under timm's names.",
        )
    if broken := [name for name, value in given.items() if not value.float().isfinite().all()]:
        problem = f"holds NaN or infinity in {listing(broken, SHOWN)}. Use an earlier checkpoint."
        raise unusable(file, problem)


def holds_classifier(file: Path, classifier: Any) -> bool:
    head = _classifier_prefixes(classifier)
    with safe_open(file, "np") as opened:
        return any(name.removeprefix("module.").startswith(head) for name in opened.keys())  # noqa: SIM118


def _classifier_prefixes(classifier: Any) -> tuple[str, ...]:
    """Of the tensors in the head that holds the layers which timm's record names."""
    layers = [classifier] if isinstance(classifier, str) else classifier or []
    return tuple(f"{layer.partition('.')[0]}." for layer in layers)

"""Where pretrained weights come from: the operator's folder, the hub's local cache, the hub."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import timm
from torch import nn

from tercel_core.backbones.own_weights import own_weights
from tercel_core.backbones.published import (
    DETR,
    DETR_REPOSITORY,
    default_weights,
    download,
    local_weights,
)
from tercel_core.context import Workspace
from tercel_core.errors import InvalidInput, did_you_mean
from tercel_core.spec.common import CommonSpec

Spec = TypeVar("Spec", bound=CommonSpec)


def published_config(backbone: str) -> Any:
    """timm's record of a backbone: its input size, its normalisation and its place on the hub."""
    if backbone == DETR:
        return timm.models.PretrainedCfg(hf_hub_id=DETR_REPOSITORY, license="apache-2.0")
    architecture = backbone.partition(".")[0]
    if timm.is_model(architecture):
        with suppress(RuntimeError):
            return timm.get_pretrained_cfg(backbone) or timm.models.PretrainedCfg()
    known = timm.list_pretrained() if "." in backbone else timm.list_models()
    hint = did_you_mean(backbone, known) or " Use a name from timm.list_models()."
    raise InvalidInput("unknown_backbone", f"network.backbone: timm has no '{backbone}'.{hint}")


def find_weights(backbone: str, folder: Path | None) -> Path:
    repository, reason = published_config(backbone).hf_hub_id, "none are published"
    if found := local_weights(backbone, repository, folder):
        return found
    if repository:
        try:
            return download(repository)
        except InvalidInput as error:
            reason = error.detail
    how = " (`tercel weights fetch --all` does)" * (backbone in default_weights(with_gpu=True))
    raise InvalidInput(
        "weights_unavailable",
        f"There are no pretrained weights for '{backbone}': {reason}. Put {backbone}.safetensors "
        f"in the folder that TERCEL_WEIGHTS_DIR names{how}, or set network.pretrained to false.",
    )


def weights_digest(path: Path) -> str:
    facts = path.stat()
    return _digest(path, facts.st_size, facts.st_mtime_ns)


@cache
def _digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def starting_weights(spec: CommonSpec, context: Workspace) -> Path | None:
    """A run that starts from an earlier model needs no published weights."""
    if spec.init_from or not spec.network.pretrained:
        return None
    if spec.network.weights:
        return own_weights(spec.network.weights, context.data_roots)
    return find_weights(str(spec.network.backbone), context.weights)


def state_digest(*modules: nn.Module) -> str:
    digest = hashlib.sha256()
    for value in (value for module in modules for value in module.state_dict().values()):
        digest.update(np.ascontiguousarray(value.numpy(force=True)).data)
    return digest.hexdigest()

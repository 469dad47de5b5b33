"""Where pretrained weights come from: the operator's folder, the hub's local cache, the hub."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import timm
from huggingface_hub import hf_hub_download

from tercel_core.context import Workspace
from tercel_core.errors import InvalidInput, did_you_mean
from tercel_core.spec.common import CommonSpec

DEFAULT_BACKBONE = "resnet18.a1_in1k"
HUB_FILE = "model.safetensors"
Spec = TypeVar("Spec", bound=CommonSpec)


def published_config(backbone: str) -> Any:
    """timm's record of a backbone: its input size, its normalisation and its place on the hub."""
    architecture = backbone.partition(".")[0]
    if timm.is_model(architecture):
        with suppress(RuntimeError):
            return timm.get_pretrained_cfg(backbone) or timm.models.PretrainedCfg()
    known = timm.list_pretrained() if "." in backbone else timm.list_models()
    hint = did_you_mean(backbone, known) or " Use a name from timm.list_models()."
    raise InvalidInput("unknown_backbone", f"network.backbone: timm has no '{backbone}'.{hint}")


def find_weights(backbone: str, folder: Path | None) -> Path:
    config = published_config(backbone)
    repository = config.hf_hub_id
    names = [backbone, repository.rpartition("/")[2]] if repository else [backbone]
    for name in names if folder else []:
        for path in (Path(f"{folder}/{name}.safetensors"), Path(f"{folder}/{name}/{HUB_FILE}")):
            if path.is_file():
                return path
    reason = "none are published"
    for offline in (True, False) if repository else ():
        try:
            return Path(hf_hub_download(repository, HUB_FILE, local_files_only=offline))
        except Exception as error:  # The hub's client has an error type for each way to fail.
            reason = f"the download of {repository} failed with {type(error).__name__}"
    raise InvalidInput(
        "weights_unavailable",
        f"There are no pretrained weights for '{backbone}': {reason}. Put {backbone}.safetensors "
        "in the folder that TERCEL_WEIGHTS_DIR names, or set network.pretrained to false.",
    )


def starting_weights(spec: CommonSpec, context: Workspace) -> Path | None:
    """A run that starts from an earlier model needs no published weights."""
    if spec.init_from or not spec.network.pretrained:
        return None
    return find_weights(str(spec.network.backbone), context.weights)


def with_backbone(spec: Spec, context: Workspace) -> Spec:
    """Missing weights are an error if the spec asked for them, and otherwise a warning."""
    network = spec.network.with_defaults(backbone=DEFAULT_BACKBONE)
    published_config(str(network.backbone))
    if network.pretrained is not False and not spec.init_from:
        try:
            find_weights(str(network.backbone), context.weights)
        except InvalidInput as error:
            if network.pretrained:
                raise
            context.warn(error.code, f"Training from scratch, which needs far more images. {error}")
            network = network.replace(pretrained=False)
        network = network.with_defaults(pretrained=True)
    return spec.replace(network=network)

"""The backbones that Tercel chooses by itself. All their weights allow commercial use."""

from tercel_core.backbones.backbone import family_of
from tercel_core.backbones.matching import require_match
from tercel_core.backbones.own_weights import own_weights
from tercel_core.backbones.published import CONVNEXT, DEFAULT_BACKBONE, DINO_BASE, DINO_SMALL
from tercel_core.backbones.weights import Spec, find_weights, published_config
from tercel_core.context import Workspace
from tercel_core.errors import InvalidInput
from tercel_core.spec.training import NetworkSpec

__all__ = ["CONVNEXT", "DEFAULT_BACKBONE", "DINO_BASE", "DINO_SMALL", "with_backbone"]


def with_backbone(spec: Spec, context: Workspace) -> Spec:
    """Missing weights are an error if the spec asked for them, and otherwise a warning."""
    network = spec.network.with_defaults(backbone=DEFAULT_BACKBONE)
    published_config(str(network.backbone))
    if network.weights:
        require_match(own_weights(network.weights, context.data_roots), str(network.backbone))
    elif network.pretrained is not False and not spec.init_from:
        try:
            find_weights(str(network.backbone), context.weights)
        except InvalidInput as error:
            if network.pretrained:
                raise
            context.warn(error.code, f"Training from scratch, which needs far more images. {error}")
            network = network.replace(pretrained=False)
        network = network.with_defaults(pretrained=True)
    return spec.replace(network=network if spec.init_from else _with_blocks(network))


def _with_blocks(network: NetworkSpec) -> NetworkSpec:
    name = str(network.backbone)
    usual = family_of(name).default_blocks(name)
    blocks = network.blocks
    if blocks and (not usual or blocks != sorted(set(blocks)) or blocks[-1] > usual[-1]):
        rule = f"rise from 1 to {usual[-1]} at most" if usual else "be left out"
        raise InvalidInput("invalid_spec", f"network.blocks must {rule} for '{name}'.")
    return network.with_defaults(blocks=usual)

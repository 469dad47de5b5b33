"""The licences of the pretrained weights that a run's model holds."""

from pathlib import PurePath
from typing import Any

from tercel_core.backbones.weights import published_config
from tercel_core.errors import InvalidInput
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.pipeline.records import Plan
from tercel_core.spec.serving import Release, WeightsLicence


def licences_of(plan: Plan) -> list[WeightsLicence]:
    """A model that started from another holds that one's weights."""
    if plan.earlier_model is None:
        return _of_network(plan.spec.as_json()["network"])
    record = BundleFile(plan.earlier_model).record
    recorded = Release.model_validate(record.get("release", {})).licences
    return _of_network(record["spec"]["network"]) if recorded is None else recorded


def _of_network(network: dict[str, Any]) -> list[WeightsLicence]:
    if not network.get("pretrained"):
        return []
    more = network.get("settings", {}).get("more_backbones") or []
    if own := network.get("weights"):
        return [WeightsLicence(weights=PurePath(own).name, licence=None), *map(_published, more)]
    return [_published(name) for name in dict.fromkeys([network["backbone"], *more])]


def _published(backbone: str) -> WeightsLicence:
    try:
        return WeightsLicence(weights=backbone, licence=published_config(backbone).license or None)
    except InvalidInput:  # An added architecture's backbone need not be timm's.
        return WeightsLicence(weights=backbone, licence=None)

"""The stages that a job can do without, and what it says when one fails."""

from tercel_core.secrecy import without_secrets
from tercel_core.spec.results import Notice

OPTIONAL_STAGE_OF_PHASE = {"exporting": "export", "reviewing": "review"}
WITHOUT = {
    "export": "The model has no ONNX export, and PyTorch serves it.",
    "review": "Only the worst mistakes are listed, and no suspect labels.",
}


def stage_failed(stage: str, reason: str) -> Notice:
    detail = f"The {stage} failed: {without_secrets(reason).rstrip('.')}. {WITHOUT[stage]}"
    return Notice(code=f"{stage}_failed", detail=detail)

"""Finds the state in an output folder that a run can go on from."""

import shutil
from pathlib import Path
from typing import Any

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.checkpoints import Checkpoints, State, load_state
from tercel_core.engine.ranking import Ranking
from tercel_core.errors import Conflict, NotFound, RunFailed
from tercel_core.files import fingerprint
from tercel_core.inference.bundle import load_bundle
from tercel_core.spec.events import Resumed
from tercel_core.spec.job import JobSpec

# What a checkpoint's contents depend on. The rest may differ on another machine.
SHAPING_FIELDS: dict[str, Any] = {"network": True, "train": True}
MACHINE_FIELDS: dict[str, Any] = {
    "train": {"precision", "compile", "loader_workers", "devices", "accumulation"}
}


def identity_of(spec: JobSpec, manifest: Manifest[Any]) -> dict[str, str]:
    shaping = spec.model_dump(
        mode="json", include=SHAPING_FIELDS, exclude=MACHINE_FIELDS, exclude_none=True
    )
    return {"spec": fingerprint(shaping), "data": data_revision(manifest)}


def data_revision(manifest: Manifest[Any]) -> str:
    samples = [(s.digest, s.target_digest, s.split, s.stratum) for s in manifest.samples]
    return fingerprint([manifest.classes, samples])


def find_state(identity: dict[str, str], context: RunContext) -> State | None:
    checkpoints = Checkpoints(context.output)
    for path in checkpoints.newest_first():
        try:
            state = load_state(path)
            _require_best_model(state, path, context.output)
        except RunFailed as error:
            if error.code != "damaged_checkpoint":
                raise
            context.warn(error.code, f"{error}. Going on from an earlier state.")
            path.unlink()
            continue
        if state["identity"]["spec"] != identity["spec"]:
            raise Conflict(
                "output_in_use", f"{context.output} holds a run of another spec. Use a new folder."
            )
        if state["identity"]["data"] == identity["data"]:
            return state
        context.warn("data_changed", "The data changed since the last checkpoint; starting over.")
        break
    if checkpoints.folder.exists():
        shutil.rmtree(checkpoints.folder)
        context.emit(Resumed(step=-1))
    return None


def _require_best_model(state: State, path: Path, output: Path) -> None:
    """Without it, the run would end with nothing to serve."""
    leader = Ranking.model_validate_json(state["ranking"]).leader
    try:
        if leader:
            load_bundle(output / leader.bundle)
    except (NotFound, RunFailed) as error:
        code = error.code if error.code == "newer_format" else "damaged_checkpoint"
        raise RunFailed(code, f"The best model of {path.name} is damaged or gone") from None

"""Finds the checkpoint that a run goes on from, and the settings that belong to it."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tercel_core.context import Reporter, RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.checkpoints import Checkpoints, State, load_state
from tercel_core.engine.ranking import Ranking
from tercel_core.engine.trainer import without_stop
from tercel_core.errors import Conflict, NotFound, RunFailed, listing
from tercel_core.files import fingerprint
from tercel_core.inference.bundle import Bundle, load_bundle
from tercel_core.pipeline.records import Plan
from tercel_core.spec.base import dotted
from tercel_core.spec.events import Resumed
from tercel_core.spec.job import JobSpec, parse_spec

# These follow the machine. The rest of `network` and `train` stays as the run began.
MACHINE_FIELDS = {"precision", "compile", "loader_workers", "devices", "nodes", "accumulation"}


def plan_run(
    asked: JobSpec,
    resolve: Callable[[JobSpec], JobSpec],
    manifest: Manifest[Any],
    earlier_model: Path | None,
    context: RunContext,
    candidate: int | None = None,
) -> Plan:
    """A run that has a checkpoint keeps that one's settings, whatever today's defaults are."""
    data = data_revision(manifest)
    path, state = _find_state(asked, data, candidate, context) or (None, {})
    stored = state.get("identity", {}).get("settings")
    spec = _with_settings(stored, asked, resolve) if stored else resolve(asked)
    if state and not stored and state["identity"]["spec"] != _format_1_hash(spec):
        context.warn(
            "settings_changed",
            "The checkpoint is too old to hold its settings, and they were not the present ones. "
            "The run goes on with the present ones; use a new folder to start over.",
        )
    given = sorted(dotted(settings_of(asked, exclude_defaults=True)))
    identity = {"data": data, "settings": settings_of(spec), "given": given, "candidate": candidate}
    stays_stopped = context.stop.is_set()
    is_fitted = bool(state) and (state if stays_stopped else without_stop(state))["ended"]
    return Plan(spec, manifest, earlier_model, identity, path, is_fitted, stays_stopped)


def data_revision(manifest: Manifest[Any]) -> str:
    samples = [(s.digest, s.target_digest, s.split, s.stratum) for s in manifest.samples]
    return fingerprint([manifest.classes, samples])


def settings_of(spec: JobSpec, exclude_defaults: bool = False) -> dict[str, Any]:
    options: dict[str, Any] = {"exclude_none": True, "exclude_defaults": exclude_defaults}
    return spec.model_dump(
        mode="json", include={"network", "train"}, exclude={"train": MACHINE_FIELDS}, **options
    )


def _format_1_hash(spec: JobSpec) -> str:
    return fingerprint(settings_of(spec.replace(network=spec.network.replace(architecture=None))))


def _with_settings(
    stored: dict[str, Any], asked: JobSpec, resolve: Callable[[JobSpec], JobSpec]
) -> JobSpec:
    """A field that is newer than the checkpoint stays None, which must mean what held before it."""
    spec = resolve(_on_this_machine(asked, stored["network"], stored["train"]))
    network = {"architecture": spec.network.architecture} | stored["network"]
    return _on_this_machine(spec, network, stored["train"])


def _on_this_machine(spec: JobSpec, network: dict[str, Any], train: dict[str, Any]) -> JobSpec:
    machine = spec.train.model_dump(include=MACHINE_FIELDS)
    return spec.replace(network=network, train=train | machine)


def _find_state(
    asked: JobSpec, data: str, candidate: int | None, context: Reporter
) -> tuple[Path, State] | None:
    checkpoints = Checkpoints(context.output)
    for path in checkpoints.newest_first():
        try:
            state = load_state(path)
            if candidate is not None and state["identity"].get("candidate") != candidate:
                return None  # It stays until it is replaced, as a worker looks for it.
            best = _best_model(state, path, context.output)
        except RunFailed as error:
            if error.code != "damaged_checkpoint":
                raise
            context.warn(error.code, f"{error}. Going on from an earlier state.")
            path.unlink()
            continue
        identity = state["identity"]
        if state["version"] == 1 and best:  # That format kept only a hash of the settings.
            identity |= {"settings": settings_of(parse_spec(best.spec)), "given": []}
        if "settings" in identity:
            _require_same_request(asked, identity, context.output)
        if identity["data"] == data:
            return path, state
        context.warn("data_changed", "The data changed since the last checkpoint; starting over.")
        break
    if checkpoints.folder.exists() and candidate is None:
        shutil.rmtree(checkpoints.folder)
        context.emit(Resumed(step=-1))
    return None


def _require_same_request(asked: JobSpec, identity: dict[str, Any], output: Path) -> None:
    """Only the fields that either request gave are compared, as the others came from defaults."""
    now, then = dotted(settings_of(asked)), dotted(identity["settings"])
    given = {*identity["given"], *dotted(settings_of(asked, exclude_defaults=True))}
    if differing := sorted(field for field in given if now.get(field) != then.get(field)):
        raise Conflict(
            "output_in_use",
            f"{output} holds a run of another spec ({listing(differing)}). Use a new folder.",
        )


def _best_model(state: State, path: Path, output: Path) -> Bundle | None:
    """If that is lost, a run from this state would end with nothing to serve."""
    best = Ranking.model_validate_json(state["ranking"]).leader
    try:
        return load_bundle(output / best.bundle) if best else None
    except (NotFound, RunFailed) as error:
        code = error.code if error.code == "newer_format" else "damaged_checkpoint"
        raise RunFailed(code, f"The best model of {path.name} is damaged or gone") from None

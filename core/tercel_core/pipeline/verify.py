"""The checks that a trained model must pass before it is published."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from tercel_core.context import Reporter
from tercel_core.engine.checkpoints import load_state
from tercel_core.engine.trainer import Trainer
from tercel_core.errors import NotFound, RunFailed
from tercel_core.inference.bundle import load_bundle
from tercel_core.inference.observing import ReferenceWatcher
from tercel_core.pipeline.analyse import ScoredSamples, score_for_review
from tercel_core.pipeline.announce import announce_warnings
from tercel_core.pipeline.records import Fitted, Plan
from tercel_core.pipeline.seen import UnseenScorer, used_for
from tercel_core.spec.events import Scored, Verified
from tercel_core.spec.metrics import HIGHER_IS_BETTER, merit
from tercel_core.spec.results import Check, Scores, Verification
from tercel_core.tasks.model import AnyModel

SMALLEST_MOVE = 1e-7
SCORE_TOLERANCE = 2e-3
IF_STOPPED = "Training was stopped before its end; resume the job to train on."
IF_ENDED = (
    "Training has ended, so a resume would take no step. Look at the bad cases, or post a new job "
    "that trains longer or requires less."
)


@dataclass(frozen=True)
class VerifiedModel:
    model: AnyModel
    validation: ScoredSamples
    scores: Scores
    verification: Verification
    # What later requests are compared with.
    references: dict[str, np.ndarray] = field(default_factory=dict)


def verify(plan: Plan, fitted: Fitted, device: torch.device, context: Reporter) -> VerifiedModel:
    """Reload the best checkpoint and score it on the original files. Raises if a check fails."""
    try:
        model = load_bundle(context.output / fitted.best.bundle, str(device)).model
    except (RunFailed, NotFound) as error:
        unloadable = Check(name="best_reloads", passed=False, detail=error.detail)
        conclude([unloadable, fitted.resume_loads], context)
        raise
    manifest = plan.manifest
    unseen = UnseenScorer(model, manifest, "val", used_for("train", plan))
    watcher = ReferenceWatcher(model, manifest)
    also = (unseen.add, model.validation_watcher(manifest), watcher)
    scored = score_for_review(model, manifest, manifest.of("val"), context, "verifying", also)
    scores = unseen.beside(scored.scorer.scores(), context)
    context.emit(Scored(split="val", scores=scores))
    checks = [
        fitted.weights_moved,
        best_reloads(fitted.best.scores, scores, fitted.best.best.metric),
        fitted.resume_loads,
        meets_require(plan.spec.require, scores, IF_STOPPED if fitted.is_stopped else IF_ENDED),
    ]
    verification = conclude(checks, context)
    announce_warnings(scored.scorer, context, is_validation=True)
    return VerifiedModel(model, scored, scores, verification, watcher.references())


def trained_parameters(network: nn.Module) -> dict[str, np.ndarray]:
    """Parameters only: a batch norm's statistics move even when nothing learns."""
    trained = ((name, value) for name, value in network.named_parameters() if value.requires_grad)
    return {name: value.numpy(force=True).copy() for name, value in trained}


def weights_moved(initial: dict[str, np.ndarray], bundle: Path) -> Check:
    try:
        with safe_open(bundle, "np") as file:
            moves = [np.linalg.norm(file.get_tensor(name) - initial[name]) for name in initial]
    except (OSError, SafetensorError) as error:
        return Check(name="weights_moved", passed=False, detail=f"{error}. Check the disk.")
    change = math.hypot(*moves)
    share = change / math.hypot(*map(np.linalg.norm, initial.values()))
    passed = SMALLEST_MOVE < share < math.inf
    detail = f"The trained weights moved by {share:.2g} of their length."
    remedy = "" if passed else " Nothing was learnt; check train.lr and network.frozen_stages."
    return Check(name="weights_moved", passed=passed, detail=detail + remedy)


def best_reloads(recorded: Scores, reloaded: Scores, monitor: str) -> Check:
    for metric in (monitor, *{"loss"} & recorded.keys()):
        was, now = recorded.get(metric), reloaded.get(metric)
        if was is None or now is None or abs(now - was) > SCORE_TOLERANCE * max(1, abs(was)):
            detail = (
                f"The best checkpoint had {metric} {was} in training and has {now} when reloaded. "
                "If it has none, lower train.lr; else check that no file changed during the run."
            )
            return Check(name="best_reloads", passed=False, detail=detail)
    detail = f"Reloaded into a fresh network, it has {monitor} {reloaded[monitor]:.4f} again."
    return Check(name="best_reloads", passed=True, detail=detail)


def resume_loads(finished: Trainer, fresh: Trainer) -> Check:
    """Both trainers share a network, which is wiped so that loading must fill it."""
    weights = finished.state_dict()["network"]
    expected = {name: value.clone() for name, value in weights.items()}
    for value in weights.values():
        value.zero_()
    try:
        fresh.load_state_dict(load_state(finished.checkpoints.last))
    except (RunFailed, RuntimeError, KeyError, ValueError) as error:
        return Check(name="resume_loads", passed=False, detail=f"{error}. Check the disk.")
    same = all(torch.allclose(weights[n], expected[n], 0, 0, equal_nan=True) for n in expected)
    if not same or fresh.position.step != finished.position.step:
        detail = "last.pt loads, but does not hold the run's last state. Check the disk."
        return Check(name="resume_loads", passed=False, detail=detail)
    detail = f"Weights, optimiser and schedule load as they were at step {fresh.position.step}."
    return Check(name="resume_loads", passed=True, detail=detail)


def meets_require(
    require: dict[str, float], scores: Scores, remedy: str = "Look at the bad cases."
) -> Check:
    missed = [
        f"{metric} is {_shown(scores.get(metric))}, and must be "
        f"{'at least' if HIGHER_IS_BETTER[metric] else 'at most'} {bound}"
        for metric, bound in require.items()
        if merit(metric, scores.get(metric)) < merit(metric, bound)
    ]
    if missed:
        detail = f"{'; '.join(missed)}. {remedy}"
        return Check(name="meets_require", passed=False, detail=detail)
    detail = f"Met: {', '.join(require)}." if require else "The spec requires no score."
    return Check(name="meets_require", passed=True, detail=detail)


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6g}"


def conclude(checks: list[Check], context: Reporter) -> Verification:
    failed = [check for check in checks if not check.passed]
    verification = Verification(passed=not failed, checks=checks)
    context.emit(Verified(verification=verification))
    if failed:
        reasons = " ".join(f"{check.name}: {check.detail}" for check in failed)
        raise RunFailed("verification_failed", reasons)
    return verification

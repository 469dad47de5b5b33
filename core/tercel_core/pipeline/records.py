"""What the stages of a training run hand on to each other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tercel_core.data.manifest import Manifest
from tercel_core.engine.ranking import Standing
from tercel_core.spec.events import Improved
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import BadCase, Best, Check, Scores, Verification
from tercel_core.spec.serving import Release, Results
from tercel_core.tasks.analyser import Analyser


@dataclass(frozen=True)
class Plan:
    spec: JobSpec
    manifest: Manifest[Any]
    # The bundle that the spec's `init_from` stands for.
    earlier_model: Path | None
    # What each checkpoint records of the run, and the one to go on from.
    identity: dict[str, Any]
    checkpoint: Path | None
    is_fitted: bool
    # Whether the run was asked to stop before it began, so that a stopped checkpoint stays final.
    stays_stopped: bool = False
    # The bundle to distil from.
    teacher: Path | None = None
    standing: Standing = field(default_factory=Standing)


@dataclass(frozen=True)
class Fitted:
    best: Improved
    weights_moved: Check
    resume_loads: Check
    review_seconds: float
    # It holds open files, so it cannot come back from another process.
    analyser: Analyser | None
    is_stopped: bool = False
    # For the next candidate: whether this one leads, where it ended, and what closing it will cost.
    leads_job: bool = True
    last_step: int = 0
    last_epoch: int = 0
    closing_seconds: float = 0.0


@dataclass(frozen=True)
class Trained:
    spec: JobSpec
    manifest: Manifest[Any]
    bundle: Path
    best: Best
    val: Scores
    test: Scores | None
    bad_cases: list[BadCase]
    verification: Verification
    release: Release
    results: Results

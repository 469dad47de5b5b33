"""Says so when a job's training ended before its schedule did."""

from tercel_core.spec.results import Notice
from tercel_core.state.tables import TRAINING_KINDS, Job


def early_end(job: Job) -> Notice | None:
    """Worked out whenever a job is read, so that it holds for resumed and for older jobs."""
    step, steps = job.progress.get("step", 0), job.progress.get("steps")
    has_trained = job.kind in TRAINING_KINDS and job.verification is not None
    if not has_trained or steps is None or step >= steps:
        return None
    where = f"at step {step} of {steps}, in epoch {job.progress['epoch']}"
    if job.stop_requested:
        detail = f"Training was stopped {where}. The scores are the best checkpoint's until then."
        return Notice(code="stopped", detail=detail)
    if len(job.candidates) > 1:  # The job went on when one of them stopped improving.
        return None
    detail = f"Training ended {where}, as the validation score no longer improved."
    return Notice(code="early_stopping", detail=detail)

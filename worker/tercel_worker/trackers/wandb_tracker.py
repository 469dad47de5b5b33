"""The Weights & Biases tracker."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tercel_worker.trackers.base import TrackedJob


class WandbTracker:
    def __init__(self, job: TrackedJob) -> None:
        # Read when wandb is imported.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._image, self._table = wandb.Image, wandb.Table
        options = job.spec["trackers"]["wandb"]
        folder = job.store.path(job.key)
        folder.mkdir(parents=True, exist_ok=True)
        self._run = wandb.init(
            id=job.id,
            name=f"{job.name}-{job.id[:6]}",
            job_type=job.spec["kind"],
            project=options["project"],
            entity=options.get("entity"),
            mode=options.get("mode"),
            resume="allow",
            dir=folder,
            # This process's statistics and code are not the job's, so none are sent.
            settings=wandb.Settings(
                silent=True,
                console="off",
                disable_git=True,
                save_code=False,
                x_disable_stats=True,
                x_disable_meta=True,
                x_disable_machine_info=True,
            ),
        )
        # wandb drops a row whose own step goes back, as ours does after a resume.
        self._run.define_metric("*", step_metric="step")
        self.location = str(Path(self._run.dir).parent) if self._run.offline else str(self._run.url)

    def configure(self, spec: dict[str, Any]) -> None:
        self._run.config.update(spec, allow_val_change=True)

    def resume(self, step: int) -> None:
        self._run.summary["resumed_at_step"] = max(step, 0)

    def scalars(self, values: dict[str, float], step: int) -> None:
        self._run.log({**values, "step": step})

    def pictures(self, name: str, pictures: list[tuple[Path, str]], step: int) -> None:
        images = [self._image(str(path), caption=caption) for path, caption in pictures]
        self._run.log({name: images, "step": step})

    def table(self, name: str, header: list[str], rows: list[list[Any]], step: int) -> None:
        self._run.log({name: self._table(list(header), rows), "step": step})

    def keep_model(self, fetch: Callable[[], Path]) -> None:
        pass

    def finish(self, succeeded: bool) -> None:
        self._run.finish(exit_code=0 if succeeded else 1)

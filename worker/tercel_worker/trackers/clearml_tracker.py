"""The ClearML tracker. It does without `Task.init`, which would report on this process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tercel_core.data.sources.clearml_client import connect
from tercel_core.errors import InvalidInput
from tercel_worker.trackers.base import TrackedJob


class ClearMLTracker:
    def __init__(self, job: TrackedJob) -> None:
        try:
            from clearml import OutputModel, Task
        except ImportError:
            raise InvalidInput("missing_extra", "install 'tercel[clearml]'") from None

        connect()
        self._output_model, self._name, tag = OutputModel, job.name, f"tercel-{job.id}"
        earlier: list[Any] = Task.get_tasks(tags=[tag]) if job.attempt > 1 else []
        self._task = (earlier and earlier[0]) or Task.create(
            project_name=job.spec["trackers"]["clearml"]["project"],
            task_name=f"{job.name}-{job.id[:6]}",
            task_type="training" if job.spec["kind"] in ("train", "sweep") else "testing",
            add_task_init_call=False,
            detect_repository=False,
        )
        self._task.add_tags([tag])
        self._task.mark_started(force=True)
        self._logger = self._task.get_logger()
        self._classes: list[str] = []
        self.location = str(self._task.get_output_log_web_page())

    def configure(self, spec: dict[str, Any]) -> None:
        self._classes = spec.get("classes") or []
        self._task.set_parameters_as_dict({"General": spec})

    def resume(self, step: int) -> None:
        """A scalar that is sent again for a step replaces the earlier one."""

    def scalars(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            split, _, metric = name.partition("/")
            self._logger.report_scalar(metric, split, value, step)

    def pictures(self, name: str, pictures: list[tuple[Path, str]], step: int) -> None:
        for rank, (path, _) in enumerate(pictures, 1):
            self._logger.report_image(
                name, f"{rank:02}", step, local_path=str(path), delete_after_upload=False
            )
        # A series' name becomes a file's, so the captions go beside the pictures.
        rows = [["picture", "caption"], *([f"{n:02}", p[1]] for n, p in enumerate(pictures, 1))]
        self._logger.report_table(name, "captions", step, table_plot=rows)
        self._task.flush(wait_for_uploads=True)  # The files are soon replaced.

    def table(self, name: str, header: list[str], rows: list[list[Any]], step: int) -> None:
        self._logger.report_table(name, name, step, table_plot=[header, *rows])

    def keep_model(self, fetch: Callable[[], Path]) -> None:
        labels = {name: number for number, name in enumerate(self._classes)}
        model = self._output_model(self._task, name=self._name, label_enumeration=labels)
        model.update_weights(
            str(fetch()),
            upload_uri=self._task.output_uri or self._logger.get_default_upload_destination(),
            target_filename="model.safetensors",
            auto_delete_file=False,
            async_enable=False,
        )

    def finish(self, succeeded: bool) -> None:
        self._task.flush(wait_for_uploads=True)
        if succeeded:
            self._task.mark_completed()
        else:
            self._task.mark_stopped()

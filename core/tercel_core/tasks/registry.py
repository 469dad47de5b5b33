"""The tasks by name."""

from typing import Any

from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.tasks.base import Task
from tercel_core.tasks.classification.task import Classification
from tercel_core.tasks.detection.task import Detection
from tercel_core.tasks.segmentation.task import Segmentation

# The last takes whatever no other recognises.
_IN_ORDER: list[Task[Any]] = [Segmentation(), Detection(), Classification()]
TASKS = {task.name: task for task in _IN_ORDER}


def task_named(name: str) -> Task[Any]:
    if name not in TASKS:
        raise InvalidInput("unknown_task", f"This Tercel has no task '{name}'; upgrade it.")
    return TASKS[name]


def task_for(name: str | None, files: list[File]) -> Task[Any]:
    if name:
        return task_named(name)
    *particular, fallback = _IN_ORDER
    fitting = [task for task in particular if task.recognises(files)]
    if len(fitting) > 1:
        raise InvalidInput(
            "ambiguous_layout",
            f"The data set has labels for {' and for '.join(task.name for task in fitting)}, and a "
            "job learns one kind. Choose it in the spec's task.",
        )
    return fitting[0] if fitting else fallback

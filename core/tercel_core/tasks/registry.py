"""The tasks by name."""

from typing import Any

from tercel_core.data.walk import File
from tercel_core.errors import InvalidInput
from tercel_core.tasks.base import Task
from tercel_core.tasks.classification.task import Classification
from tercel_core.tasks.detection.task import Detection
from tercel_core.tasks.segmentation.task import Segmentation

# A layout goes to the first task that recognises it, so the least particular comes last.
_IN_ORDER: list[Task[Any]] = [Segmentation(), Detection(), Classification()]
TASKS = {task.name: task for task in _IN_ORDER}


def task_named(name: str) -> Task[Any]:
    if name not in TASKS:
        raise InvalidInput("unknown_task", f"This Tercel has no task '{name}'; upgrade it.")
    return TASKS[name]


def task_for(name: str | None, files: list[File]) -> Task[Any]:
    return task_named(name) if name else next(t for t in TASKS.values() if t.recognises(files))

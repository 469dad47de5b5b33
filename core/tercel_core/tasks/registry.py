"""The tasks by name."""

from importlib import import_module

from tercel_core.spec.tasks import schema_of, task_packages
from tercel_core.tasks.base import AnyTask


def task_named(name: str) -> AnyTask:
    schema_of(name)
    task: AnyTask = import_module(f"{task_packages()[name]}.task").TASK
    return task

"""The installed tasks, as far as they can be known without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tercel_core.errors import InvalidInput
from tercel_core.plugins import registered
from tercel_core.spec.base import dotted
from tercel_core.spec.common import CommonSpec
from tercel_core.spec.predictions import ImageAnswer
from tercel_core.spec.spaces import DefaultSpace, trained_by_steps


@dataclass(frozen=True)
class TaskSchema:
    """A task's package has one as `SCHEMA`, in its `schema` module."""

    description: str
    # What its labels and answers are, for drawing and writing them: "tags", "tag_sets", "numbers",
    # "boxes", "instances", "masks" or "heat_maps". Any other kind is shown as plain fields.
    target: str
    # A subclass with the task's own fields, which must all default to None.
    spec: type[CommonSpec]
    answer: type[ImageAnswer]
    # Whether more of each is better. The first ranks checkpoints, unless a spec names another.
    metrics: Mapping[str, bool]
    # The decisions that change one of its labels.
    corrections: tuple[str, ...] = ()
    normalisations: tuple[str, ...] = ("backbone", "imagenet", "dataset", "none")
    # The fields of `dataset` that mean nothing to other tasks.
    dataset_fields: tuple[str, ...] = ()
    recipes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # What a sweep varies by default, from the resolved spec of its first trial.
    space: DefaultSpace = trained_by_steps

    @property
    def main_metric(self) -> str:
        return next(iter(self.metrics))

    @property
    def fields(self) -> set[str]:
        """All that it takes, named as "train.label_smoothing" is."""
        blank = self.spec.model_construct().model_dump()  # type: ignore[call-arg]
        return {*dotted(blank), *(f"dataset.{name}" for name in self.dataset_fields)}


@cache
def task_packages() -> dict[str, str]:
    modules = registered("tercel.tasks", "tercel_core.tasks")
    return {name: path for name, path in modules.items() if _has_schema(path)}


def schema_of(task: str) -> TaskSchema:
    if task not in task_packages():
        raise InvalidInput(
            "unknown_task",
            f"This Tercel has no task '{task}'. Install the package that adds it, or upgrade.",
        )
    schema: TaskSchema = import_module(f"{task_packages()[task]}.schema").SCHEMA
    return schema


def schemas() -> dict[str, TaskSchema]:
    return {task: schema_of(task) for task in task_packages()}


def architecture_modules(task: str) -> dict[str, str]:
    return registered(f"tercel.architectures.{task}", f"{task_packages()[task]}.architectures")


def _has_schema(module: str) -> bool:
    """Beside its tasks, `tercel_core.tasks` holds the modules that they share."""
    found = find_spec(module)
    return bool(found and found.submodule_search_locations and find_spec(f"{module}.schema"))

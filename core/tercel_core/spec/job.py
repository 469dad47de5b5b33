"""What a user asks for: the common fields, with those of every installed task."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import ConfigDict, ValidationError, create_model, model_validator

from tercel_core.errors import InvalidInput, did_you_mean
from tercel_core.spec.base import describe_errors
from tercel_core.spec.common import JOB_ID, MODEL_NAME, CommonSpec, model_name, name_from_folder
from tercel_core.spec.metrics import HIGHER_IS_BETTER
from tercel_core.spec.recipes import apply_recipe
from tercel_core.spec.sweep import with_params
from tercel_core.spec.tasks import architecture_modules, schemas

__all__ = [
    "JOB_ID", "MODEL_NAME", "JobSpec", "TaskName", "model_name", "name_from_folder", "parse_spec",
]  # fmt: skip


def _merged(name: str, parts: Iterable[Any], **sections: Any) -> Any:
    """A model that inherits from each task's version of it, so that each can use it as its own."""
    given = list(dict.fromkeys(parts))
    bases = tuple(a for a in given if not any(a is not b and issubclass(b, a) for b in given))
    fields: dict[str, Any] = {key: (section, section()) for key, section in sections.items()}
    return create_model(name, __base__=bases, __module__=__name__, **fields)


def _sections(name: str) -> list[Any]:
    return [task.spec.model_fields[name].default for task in schemas().values()]


AugmentSpec = _merged("AugmentSpec", (type(train.augment) for train in _sections("train")))
TrainSpec = _merged("TrainSpec", map(type, _sections("train")), augment=AugmentSpec)
NetworkSpec = _merged("NetworkSpec", map(type, _sections("network")))
if TYPE_CHECKING:
    TaskName = str
    AllTasks = CommonSpec
else:
    TaskName, _specs = Literal[*schemas()], [task.spec for task in schemas().values()]
    AllTasks = _merged("AllTasks", _specs, network=NetworkSpec, train=TrainSpec)


class JobSpec(AllTasks):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"dataset": {"path": "/data/leaves"}},
                {
                    "name": "leaves",
                    "dataset": {"path": "/data/leaves"},
                    "network": {"backbone": "resnet18.a1_in1k", "pretrained": True},
                    "train": {"epochs": 4, "batch_size": 32, "image_size": 224, "max_minutes": 5},
                    "require": {"accuracy": 0.9},
                },
                {"kind": "evaluate", "model": "leaves", "dataset": {"path": "/data/field-photos"}},
            ]
        }
    )

    task: TaskName | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, given: Any) -> Any:
        has_recipe = isinstance(given, dict) and isinstance(given.get("recipe"), str)
        return apply_recipe(given) if has_recipe else given

    @model_validator(mode="after")
    def _names_are_registered(self) -> Self:
        for metric in self.require:
            _require_known("require: unknown metric", metric, HIGHER_IS_BETTER)
        _require_known("train.monitor: unknown metric", self.train.monitor, HIGHER_IS_BETTER)
        tasks = [self.task] if self.task else schemas()
        known = [name for task in tasks for name in architecture_modules(task)]
        _require_known("network.architecture: there is no", self.network.architecture, known)
        return self

    @model_validator(mode="after")
    def _space_fits(self) -> Self:
        for name, dimension in ((self.search and self.search.space) or {}).items():
            for value in dimension.extremes:
                try:
                    self.trial({name: value})
                except InvalidInput as error:
                    raise ValueError(f"search.space: with {name} at {value!r}, {error}") from None
        return self

    def trial(self, params: dict[str, Any]) -> "JobSpec":
        """The training job that this sweep runs with these values."""
        fields = self.as_json() | {"kind": "train", "search": None}
        return parse_spec(with_params(fields, params))


def _require_known(problem: str, name: str | None, known: Iterable[str]) -> None:
    if name is not None and name not in known:
        hint = did_you_mean(name, known) or f" Use {', '.join(known)}."
        raise ValueError(f"{problem} {name!r}.{hint}")


def parse_spec(spec: JobSpec | dict[str, Any]) -> JobSpec:
    if isinstance(spec, JobSpec):
        return spec
    try:
        return JobSpec.model_validate(spec)
    except ValidationError as error:
        raise InvalidInput("invalid_spec", describe_errors(error.errors())) from None

"""What a user asks for. A spec is data: it holds no code, import path or URL."""

import re
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from tercel_core.errors import InvalidInput
from tercel_core.spec.base import SpecPart, Text, describe_errors
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.recipes import apply_recipe
from tercel_core.spec.trackers import TrackersSpec
from tercel_core.spec.training import Metric, NetworkSpec, TrainSpec

TaskName = Literal["classification", "segmentation", "detection"]
JOB_ID = re.compile(r"[0-9a-f]{32}")
MODEL_NAME = re.compile(r"\w[\w.\- ]{0,99}")
# The kinds of job that a field is for, where it is not for all.
ONLY_FOR = {
    **dict.fromkeys(("recipe", "network", "train", "classes"), ("train",)),
    **dict.fromkeys(("init_from", "max_error_rate"), ("train",)),
    **dict.fromkeys(("split", "fog"), ("evaluate",)),
    **dict.fromkeys(("mode", "min_score"), ("predict",)),
    "require": ("train", "evaluate"),
    "model": ("evaluate", "predict"),
}


def model_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    if not MODEL_NAME.fullmatch(name):
        raise ValueError(
            "use up to 100 letters, digits, spaces, '.', '-' and '_', starting with a letter or "
            "a digit"
        )
    if JOB_ID.fullmatch(name):
        raise ValueError("this would read as a job's id; choose another name")
    return name


def name_from_folder(folder: str) -> str:
    """A model name as close to the folder's as the rules allow."""
    name = re.sub(r"[^\w.\- ]+", "-", unicodedata.normalize("NFC", folder)).strip(".- ")[:100]
    return f"model-{name}" if JOB_ID.fullmatch(name) else name or "model"


class JobSpec(SpecPart):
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

    kind: Literal["train", "evaluate", "predict"] = "train"
    name: Annotated[str, AfterValidator(model_name)] | None = Field(
        None, description="The model that the job adds a version to."
    )
    task: TaskName | None = None
    dataset: DatasetSpec
    recipe: str | None = Field(None, description="A preset; explicit fields override it.")
    classes: list[Text] | None = Field(
        None,
        min_length=1,
        max_length=100_000,
        description="The class names in order; for segmentation, the background first.",
    )
    init_from: Text | None = Field(
        None,
        description="The model whose weights training starts from: name, name@3 or a job's id.",
    )
    network: NetworkSpec = NetworkSpec()
    train: TrainSpec = TrainSpec()
    require: dict[Metric, float] = Field(
        {}, description="Floors for validation scores; ceilings where lower is better."
    )
    max_error_rate: float | None = Field(
        None, gt=0, lt=1, description="Classification: /predict abstains to keep errors below it."
    )
    trackers: TrackersSpec = TrackersSpec()
    priority: int = Field(0, ge=-1000, le=1000, description="Among queued jobs, higher goes first.")
    model: Text | None = Field(None, description="What to run: name, name@3 or a job's id.")
    split: Literal["train", "val", "test", "all"] | None = Field(
        None, description="What to evaluate on. Left out: a given test split, else all."
    )
    fog: list[Annotated[float, Field(ge=0, le=1)]] | None = Field(
        None, max_length=20, description="Detection: also score under fog of these densities."
    )
    mode: Literal["exact", "fast"] | None = Field(None, description="As for /predict.")
    min_score: float | None = Field(None, ge=0, le=1, description="As for /predict.")

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, given: Any) -> Any:
        has_recipe = isinstance(given, dict) and isinstance(given.get("recipe"), str)
        return apply_recipe(given) if has_recipe else given

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        for field, kinds in ONLY_FOR.items():
            is_given = getattr(self, field) != JobSpec.model_fields[field].default
            if is_given and self.kind not in kinds:
                named = " or ".join(map(repr, kinds))
                raise ValueError(f"{field}: only for jobs of kind {named}; set kind or drop it")
        if self.kind != "train" and self.model is None:
            raise ValueError(
                f"model: name the model to {self.kind} with: name, name@3 or a job's id"
            )
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise ValueError("classes: a name appears twice; list each class once")
        if self.train.batch_size and self.train.batch_size < self.train.devices:
            raise ValueError(
                "train.batch_size: it is divided among the devices; give each a sample"
            )
        if self.train.window and self.train.window[0] >= self.train.window[1]:
            raise ValueError("train.window: give the lower value first, as in [-125, 275]")
        if self.train.cross_entropy_weight == self.train.dice_weight == 0:
            raise ValueError("train: cross_entropy_weight and dice_weight cannot both be 0")
        if self.train.nesterov and (self.train.optimizer != "sgd" or not self.train.momentum):
            raise ValueError("train.nesterov: needs optimizer 'sgd' and a momentum above 0")
        return self

    def as_json(self) -> dict[str, Any]:
        """The fields that have a value and apply to this kind of job."""
        unused = {field for field, kinds in ONLY_FOR.items() if self.kind not in kinds}
        return self.model_dump(mode="json", exclude_none=True, exclude=unused)


def parse_spec(spec: JobSpec | dict[str, Any]) -> JobSpec:
    if isinstance(spec, JobSpec):
        return spec
    try:
        return JobSpec.model_validate(spec)
    except ValidationError as error:
        raise InvalidInput("invalid_spec", describe_errors(error.errors())) from None

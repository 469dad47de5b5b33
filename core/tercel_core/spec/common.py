"""The fields that every task's jobs have. A spec is data: it holds no code, import path or URL."""

import re
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tercel_core.spec.base import SpecPart, Text
from tercel_core.spec.class_values import split_class_map
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.serving import Mode
from tercel_core.spec.sweep import SearchSpec
from tercel_core.spec.trackers import TrackersSpec
from tercel_core.spec.training import NetworkSpec, Share, TrainSpec

JOB_ID = re.compile(r"[0-9a-f]{32}")
MODEL_NAME = re.compile(r"\w[\w.\- ]{0,99}")

FOR_ANY_CANDIDATE = {
    "max_minutes", "seed", "monitor", "image_size", "class_balance",
    "precision", "compile", "loader_workers", "accumulation",
}  # fmt: skip


class OnlyFor:
    """Marks a field that only these kinds of job take. A sweep takes those of training too."""

    def __init__(self, *kinds: str) -> None:
        self.kinds = kinds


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


class CommonSpec(SpecPart):
    kind: Literal["train", "evaluate", "predict", "sweep"] = "train"
    name: Annotated[str, AfterValidator(model_name)] | None = Field(
        None, description="The model that the job adds a version to."
    )
    task: str | None = None
    dataset: DatasetSpec
    recipe: Annotated[str | None, OnlyFor("train")] = Field(
        None, description="A preset; explicit fields override it."
    )
    classes: Annotated[list[Text] | None, OnlyFor("train", "evaluate")] = Field(
        None,
        min_length=1,
        max_length=100_000,
        description="The class names in order; for segmentation, the background first. For masks, "
        'also written as a map from name to value or colour: {"road": "#ff0000"}. An evaluation '
        "takes only that.",
    )
    init_from: Annotated[Text | None, OnlyFor("train")] = Field(
        None,
        description="The model whose weights training starts from: name, name@3 or a job's id.",
    )
    max_latency_ms: Annotated[float | None, OnlyFor("train")] = Field(
        None, gt=0, le=1e9, description="The served model's longest time for one image."
    )
    teacher: Annotated[Text | None, OnlyFor("train")] = Field(
        None, description="A model to distil from: name, name@3 or a job's id."
    )
    unlabelled: Annotated[DatasetSpec | None, OnlyFor("train")] = Field(
        None, description="Further images, on which the model learns from its teacher."
    )
    network: NetworkSpec = NetworkSpec()
    train: TrainSpec = TrainSpec()
    require: Annotated[dict[str, float], OnlyFor("train", "evaluate")] = Field(
        {}, description="Floors for validation scores; ceilings where lower is better."
    )
    folds: Annotated[int | None, OnlyFor("train")] = Field(
        None, ge=2, le=20, description="Also cross-validate, with a further job for each fold."
    )
    search: Annotated[SearchSpec | None, OnlyFor("sweep")] = None
    trackers: TrackersSpec = TrackersSpec()
    require_gpu: bool | None = Field(None, description="Wait for a worker that has a GPU.")
    priority: int = Field(0, ge=-1000, le=1000, description="Among queued jobs, higher goes first.")
    model: Annotated[Text | None, OnlyFor("evaluate", "predict")] = Field(
        None, description="What to run: name, name@3 or a job's id."
    )
    split: Annotated[Literal["train", "val", "test", "all"] | None, OnlyFor("evaluate")] = Field(
        None, description="What to evaluate on. Left out: a given test split, else all."
    )
    mode: Annotated[Mode | None, OnlyFor("predict")] = Field(None, description="As for /predict.")
    min_score: Annotated[Share | None, OnlyFor("predict")] = Field(
        None, description="As for /predict."
    )
    frames_per_second: Annotated[float | None, OnlyFor("predict")] = Field(
        None, gt=0, le=1000, description="Of a video. Left out: every frame."
    )
    draw: Annotated[bool | None, OnlyFor("predict")] = Field(
        None, description="Also write a copy of each video with the answers drawn."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_class_map(cls, given: Any) -> Any:
        match given:
            case {"classes": dict(classes), "dataset": dict(dataset)}:
                names, values = split_class_map(classes, dataset)
                return given | {"classes": names, "dataset": dataset | {"mask_values": values}}
        return given

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        for field, kinds in self._for_other_kinds().items():
            if getattr(self, field) != type(self).model_fields[field].default:
                named = " or ".join(map(repr, kinds))
                raise ValueError(f"{field}: only for jobs of kind {named}; set kind or drop it")
        if self.folds and self.kind == "sweep":
            raise ValueError("folds: a sweep ranks trials on validation; cross-validate its winner")
        if not self.trains and self.model is None:
            raise ValueError(
                f"model: name the model to {self.kind} with: name, name@3 or a job's id"
            )
        if self.unlabelled and not (self.teacher or self.max_latency_ms):
            raise ValueError(
                "unlabelled: only distillation uses it; set teacher or max_latency_ms, or drop it"
            )
        if self.dataset.labelled is False and self.trains and not self.task:
            raise ValueError("task: images without labels do not show it; give task and classes")
        if self.network.weights and self.init_from:
            raise ValueError("network.weights: init_from gives the weights too; drop one of them")
        if self.classes and self.kind == "evaluate" and not self.dataset.mask_values:
            raise ValueError("classes: an evaluation takes only a map of mask values; drop it")
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise ValueError("classes: a name appears twice; list each class once")
        if self.train.batch_size and self.train.batch_size < self.train.ranks:
            raise ValueError(
                "train.batch_size: it is divided among the devices; give each a sample"
            )
        if self.train.nesterov and (self.train.optimizer != "sgd" or not self.train.momentum):
            raise ValueError("train.nesterov: needs optimizer 'sgd' and a momentum above 0")
        return self

    @property
    def trains(self) -> bool:
        return self.kind in ("train", "sweep")

    @property
    def leaves_network_open(self) -> bool:
        """Whether candidates compete. Most fields presuppose one network that trains by steps."""
        given = self.train.model_dump(exclude_defaults=True).keys() - {"nodes"}
        names_one = self.network.model_dump(exclude_none=True) or self.recipe or self.init_from
        return (
            not (names_one or self.teacher or self.train.ranks > 1) and given <= FOR_ANY_CANDIDATE
        )

    def as_json(self) -> dict[str, Any]:
        """The fields that have a value and apply to this kind of job."""
        return self.model_dump(mode="json", exclude_none=True, exclude=set(self._for_other_kinds()))

    def _for_other_kinds(self) -> dict[str, tuple[str, ...]]:
        marked = {
            name: mark.kinds
            for name, field in type(self).model_fields.items()
            for mark in field.metadata
            if isinstance(mark, OnlyFor)
        }
        marked |= dict.fromkeys(("network", "train"), ("train",))  # Each task declares these anew.
        own = {self.kind, "train"} if self.trains else {self.kind}
        return {name: kinds for name, kinds in marked.items() if own.isdisjoint(kinds)}

"""The installed tasks."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tercel_api.parameters import Page, Paged
from tercel_core.spec.dataset import PARQUET
from tercel_core.spec.samples import EXPORT_FORMATS
from tercel_core.spec.tasks import architecture_modules, schema_of, task_packages

router = APIRouter(tags=["tasks"])


class TaskView(BaseModel):
    name: str = Field(examples=["detection"])
    description: str
    target: str = Field(description="What its labels are.", examples=["tags", "boxes", "masks"])
    architectures: list[str] = Field(examples=[["pyramid"]])
    formats: list[str] = Field(examples=[["coco", "voc", "yolo"]])
    exports: list[str] = Field(description="The formats that its data sets can be written in.")
    metrics: list[str] = Field(description="The main one first.", examples=[["map", "map50"]])
    lower_is_better: list[str]
    corrections: list[str] = Field(description="The actions beside `confirm` and `exclude`.")


@router.get("/tasks")
def list_tasks(paging: Paged) -> Page[TaskView]:
    """Tercel's own, and those of installed packages."""
    # Late, as the readers' libraries would slow every start of the API.
    from tercel_core.data.readers.registry import readers_for

    def view(name: str) -> TaskView:
        schema = schema_of(name)
        return TaskView(
            name=name,
            description=schema.description,
            target=schema.target,
            architectures=list(architecture_modules(name)),
            formats=[reader.format for reader in readers_for(name)]
            + [PARQUET] * (name in ("classification", "segmentation")),
            exports=list(EXPORT_FORMATS.get(schema.target, ())),
            metrics=list(schema.metrics),
            lower_is_better=[metric for metric, higher in schema.metrics.items() if not higher],
            corrections=list(schema.corrections),
        )

    return paging.sliced(list(task_packages()), view)

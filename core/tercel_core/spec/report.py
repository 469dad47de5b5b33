"""What a check says of a data set."""

from pydantic import BaseModel, Field

from tercel_core.spec.results import ClassValues, Finding


class Sizes(BaseModel):
    """Each is [width, height], or for volumes [width, height, slices]."""

    smallest: list[int] = Field(examples=[[256, 256]])
    median: list[int] = Field(examples=[[640, 480]])
    largest: list[int] = Field(examples=[[4032, 3024]])
    distinct: int = Field(examples=[12])


class Report(BaseModel):
    task: str = Field(examples=["classification"])
    format: str = Field(examples=["class_folders"])
    classes: list[str] = Field(examples=[["blight", "healthy"]])
    class_values: ClassValues = None
    splits: dict[str, int] = Field(examples=[{"train": 700, "val": 150, "test": 150}])
    class_counts: dict[str, dict[str, int]] = Field(
        description="By split and class: images, boxes, or masks that have the class.",
        examples=[{"train": {"blight": 400, "healthy": 300}}],
    )
    sizes: Sizes
    findings: list[Finding]
    added_classes: list[str] = Field([], description="Those that came with later revisions.")

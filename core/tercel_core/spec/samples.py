"""A data set's samples as they were read, and what a worker can be asked to make of them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tercel_core.spec.annotations import AnnotatedRegion
from tercel_core.spec.review import Origin
from tercel_core.spec.run_lengths import RunLengths

INDEX_FILE = "samples.sqlite"
SMALL_SIDE = 384
EXPORT_FILE, SHEET_FILE = "export.zip", "contact-sheet.jpg"
# The formats in which each kind of target is written, the usual one first.
EXPORT_FORMATS = {
    "tags": ("class_folders",),
    "boxes": ("coco", "yolo"),
    "masks": ("mask_folders",),
    "tag_sets": ("tag_table",),
    "numbers": ("value_table",),
    "instances": ("coco",),
    "heat_maps": ("anomaly_folders",),
}
Layer = Literal["image", "mask", "volume"]


class LabelledBox(BaseModel):
    label: str = Field(examples=["bolt"])
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class LabelledInstance(LabelledBox):
    area: int
    rle: RunLengths


class ReadSample(BaseModel):
    """Which of the labels' fields it has depends on the kind of target."""

    sample: str = Field(examples=["train/blight/12.jpg"])
    split: str | None = Field(examples=["train"])
    width: int | None = Field(None, description="After any EXIF rotation.")
    height: int | None = None
    classes: list[str] = Field([], description="Those that it shows.")
    label: str | None = Field(None, examples=["blight"])
    labels: list[str] | None = Field(None, examples=[["miner", "rust"]])
    value: float | None = None
    boxes: list[LabelledBox] | None = None
    instances: list[LabelledInstance] | None = None
    ignored_boxes: list[LabelledBox] | None = Field(None, description="Crowds and the like.")
    has_mask: bool = False
    regions: list[AnnotatedRegion] | None = Field(None, description="Of a mask that was redrawn.")
    origin: Origin | None = Field(None, description="Of a label that a correction gave.")
    added_in: int = Field(0, description="The revision that brought it.")
    slices: int | None = Field(None, description="A volume's depth.")
    slice: int | None = Field(None, description="The one with the most labels, counted from 0.")
    target: Any = Field(None, description="Of any other kind of target: its fields.")


class IndexedSample(ReadSample):
    number: int = Field(description="Its place in the check's list, counted from 1.")


class AffectedFile(BaseModel):
    finding: str = Field(description="Its `code`.", examples=["duplicates_across_splits"])
    sample: str = Field(description="Or the other file, class or group that it is about.")
    reason: str = Field(examples=["The same file is in more than one split"])
    duplicate_of: str | None = Field(None, examples=["train/blight/3.jpg"])


class PictureOrder(BaseModel):
    """The first is waited for. The others are drawn if there is time, as they are likely next."""

    numbers: list[int]
    slice: int | None = None
    is_small: bool = False
    is_whole_volume: bool = False

    def name_of(self, layer: Layer, number: int, slice: int | None) -> str:
        place = "" if slice is None else f"-{slice}"
        return f"pictures/{number}{place}-{layer}{'-small' * self.is_small}"


class ExportOrder(BaseModel):
    format: str
    revision: int


class SheetOrder(BaseModel):
    samples: list[IndexedSample]

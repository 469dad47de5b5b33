"""Where the data is, how its tables are read, and how it is split."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tercel_core.spec.base import SpecPart, Text

Split = Literal["train", "val", "test"]
Level = Annotated[int, Field(ge=0, lt=2**24)]
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]
Name = Annotated[Text, Field(max_length=256)]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
SOURCES = ("path", "id", "hub", "clearml")
# The `format` of jobs that version 0.1 stored, which did not record the one that they had found.
FIRST_MATCH = "first_match"
# The `format` of shards that hold their images. They are unpacked before any reader sees them.
PARQUET = "parquet"
MASK_FOLDERS = "mask_folders"
# The split of samples that have no label yet, and the `format` of a source that has only those.
UNLABELLED = "unlabelled"
# The `format` of a data set that has no files but those that a model captures.
CAPTURED = "captured"
VIDEO = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|wmv|mpe?g|m2?ts|ts)$", re.IGNORECASE)
PACKED = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz)|parquet)$", re.IGNORECASE)
COMMIT = re.compile("[0-9a-f]{40}")
HUB_NAME = re.compile(r"([A-Za-z0-9_][\w.-]*/)?[A-Za-z0-9_][\w.-]*", re.ASCII)


def checked_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"this is no regular expression ({error}); try '^([^_]+)_'") from None
    if re.search(r"\{[0-9,]*[0-9]{3}", pattern):  # Matching unrolls them, in memory.
        raise ValueError("no name repeats a part a hundred times; use + or *")
    return pattern


def _hub_name(name: str) -> str:
    if not HUB_NAME.fullmatch(name) or ".." in name:
        raise ValueError("give a data set's name, such as 'owner/leaves', not a path or URL")
    return name


class SplitSpec(SpecPart):
    """How samples without a given split are assigned. Training gets what is left."""

    val: float = Field(0.15, gt=0, lt=1)
    test: float = Field(0.15, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    group_pattern: Annotated[Name, AfterValidator(checked_pattern)] | None = Field(
        None,
        description="A regular expression. Files in whose names it finds the same stay together.",
    )
    group_column: Name | None = Field(None, description="The same by a column of a table.")
    auto_group: bool = Field(
        True, description="Keep copies, frames and a patient's scans together, by name and looks."
    )

    @model_validator(mode="after")
    def _leave_some_for_training(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError("val and test leave nothing for training; keep their sum under 1")
        if self.group_pattern and self.group_column:
            raise ValueError("give group_pattern or group_column, not both")
        return self


class HubSource(SpecPart):
    """Also written as the name alone."""

    name: Annotated[Name, AfterValidator(_hub_name)] = Field(examples=["owner/leaves"])
    config: Name | None = None
    revision: Annotated[str, Field(pattern=r"^\w[\w./-]{0,199}$")] | None = Field(
        None, description="A branch, tag or commit. It is replaced by the commit."
    )
    splits: dict[Split, Name] | None = Field(
        None,
        min_length=1,
        description="The hub's split for each of ours. Any other is left out.",
        examples=[{"train": "labelled", "test": "holdout"}],
    )


class ClearMLSource(SpecPart):
    """Also written as the id alone. A project and a name are replaced by the id."""

    id: Annotated[str, Field(pattern=r"^[0-9A-Za-z]{1,64}$")] | None = None
    project: Name | None = None
    name: Name | None = None
    version: Name | None = Field(None, description="Left out: the latest finalised one.")

    @model_validator(mode="after")
    def _is_named_one_way(self) -> Self:
        by_name = self.project and self.name and not self.id
        if not by_name and not (self.id and not (self.project or self.name or self.version)):
            raise ValueError("give either id, or project and name")
        return self


class DatasetSpec(SpecPart):
    path: Text | None = Field(
        None, description="A folder, archive or parquet file in one of the workers' data roots."
    )
    id: Name | None = Field(None, description="What POST /datasets answered.")
    revision: int | None = Field(
        None, ge=0, lt=2**31, description="Of `id`: 0 is as it began. Left out: the latest."
    )
    hub: HubSource | None = None
    clearml: ClearMLSource | None = None
    format: Name | None = Field(
        None,
        description="How to read the files: a format from GET /tasks. Left out, it is inferred.",
        examples=["coco"],
    )
    labelled: bool | None = Field(
        None, description="False reads every image as unlabelled. It needs `task` and `classes`."
    )
    added_classes: list[Text] | None = Field(
        None, description="Set by Tercel: those of `classes` that came with later revisions."
    )
    split: SplitSpec | None = None
    group_by: Name | None = Field(
        None,
        description="A table's column, or else a regular expression for the files' names. Samples "
        "for which it gives the same stay on one side of a generated split.",
    )
    table: Text | None = Field(None, description="The file that lists the images' classes.")
    image_column: Name | None = None
    label_column: Name | None = None
    mask_folder: Name | None = Field(
        None, description="The name of the masks' folder, where several folders hold masks."
    )
    mask_values: list[Level | Colour] | None = Field(
        None,
        min_length=2,
        max_length=254,
        description="Each class's value in the masks, the background's first. Others are ignored.",
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {"hub": "name", "clearml": "id"}
        return given | {
            k: {f: given[k]} for k, f in fields.items() if isinstance(given.get(k), str)
        }

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if sum(getattr(self, source) is not None for source in SOURCES) != 1:
            raise ValueError(f"give exactly one of {', '.join(SOURCES)}")
        if self.revision is not None and self.id is None:
            raise ValueError("revision: corrections belong to a data set's id; give id")
        if self.mask_folder and self.format not in (None, MASK_FOLDERS, "numbered_masks"):
            raise ValueError(f"mask_folder: it is for the format {MASK_FOLDERS}; drop format")
        if self.mask_values and len(set(self.mask_values)) < len(self.mask_values):
            raise ValueError("mask_values: a value appears twice; give each class its own")
        return self

    @property
    def title(self) -> str:
        """What its source calls it."""
        remote = (self.hub and self.hub.name) or (self.clearml and self.clearml.name)
        return PACKED.sub("", PurePath(self.path or remote or "").name)

    @property
    def group_column(self) -> str:
        """The name of a column that gives groups and so no labels, if a table has it."""
        return self.group_by or (self.split and self.split.group_column) or ""

    @property
    def is_pinned(self) -> bool:
        if self.hub:
            return bool(COMMIT.fullmatch(self.hub.revision or ""))
        return not self.clearml or bool(self.clearml.id)

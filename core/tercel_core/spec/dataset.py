"""Where the data is, and how it is split."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tercel_core.spec.base import SpecPart, Text

Split = Literal["train", "val", "test"]
Level = Annotated[int, Field(ge=0, lt=2**24)]
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


class SplitSpec(SpecPart):
    """How samples without a given split are assigned. Training gets what is left."""

    val: float = Field(0.15, gt=0, lt=1)
    test: float = Field(0.15, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _leave_some_for_training(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError("val and test leave nothing for training; keep their sum under 1")
        return self


class DatasetSpec(SpecPart):
    path: Text = Field(description="A folder on the workers' machine, inside a data root.")
    split: SplitSpec | None = None
    mask_values: list[Level | Colour] | None = Field(
        None,
        min_length=2,
        max_length=254,
        description="Each class's value in the masks, the background's first. Others are ignored.",
    )

    @model_validator(mode="after")
    def _values_differ(self) -> Self:
        if self.mask_values and len(set(self.mask_values)) < len(self.mask_values):
            raise ValueError("mask_values: a value appears twice; give each class its own")
        return self

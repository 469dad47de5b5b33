"""Where the data is, and how it is split."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tercel_core.spec.base import SpecPart, Text

Split = Literal["train", "val", "test"]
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

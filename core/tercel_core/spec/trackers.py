"""The trackers that a spec can switch on. Keys and hosts come from the worker's environment."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from tercel_core.spec.base import SpecPart, Text

ShortName = Annotated[Text, Field(max_length=128)]


class WandbSpec(SpecPart):
    project: ShortName = "tercel"
    entity: ShortName | None = None
    mode: Literal["online", "offline"] | None = Field(
        None, description="Left out: the worker's WANDB_MODE, else online."
    )


class ClearMLSpec(SpecPart):
    project: ShortName = "tercel"


class TensorBoardSpec(SpecPart):
    pass


class TrackersSpec(SpecPart):
    """Also written as a list of names, or with `true` in place of a tracker's settings."""

    wandb: WandbSpec | None = None
    clearml: ClearMLSpec | None = None
    tensorboard: TensorBoardSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            given = dict.fromkeys(given, True)
        if not isinstance(given, dict):
            return given
        return {
            name: ({} if value else None) if isinstance(value, bool) else value
            for name, value in given.items()
        }

    def enabled(self) -> list[str]:
        return [name for name, settings in self if settings is not None]

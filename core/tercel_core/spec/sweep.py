"""What a sweep varies, and what it and a cross-validation report."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from tercel_core.spec.base import SpecPart

MOST_TRIALS = 1000
# They decide which workers a trial needs, or how trials are ranked and timed.
NOT_VARIED = ("train.devices", "train.nodes", "train.monitor", "network.weights")


class Dimension(SpecPart):
    """Either `choices`, or `low` and `high`."""

    choices: list[Any] | None = Field(None, min_length=1, max_length=100)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        if self.choices:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give either choices, or low and high")
        elif self.low is None or self.high is None or not self.low < self.high:
            raise ValueError("give choices, or a low that is below a high")
        elif self.log and self.low <= 0:
            raise ValueError("a logarithmic range must lie above 0")
        return self

    @property
    def extremes(self) -> list[Any]:
        return self.choices or [self.low, self.high]


def _may_vary(name: str) -> str:
    if not name.startswith(("train.", "network.")) or name in NOT_VARIED:
        raise ValueError(f"name a field of train or network, but none of {', '.join(NOT_VARIED)}")
    return name


Space = dict[Annotated[str, Field(max_length=100), AfterValidator(_may_vary)], Dimension]


class SearchSpec(SpecPart):
    trials: int | None = Field(
        None,
        ge=1,
        le=MOST_TRIALS,
        description="With the defaults'. Left out: as many as fit, or 12.",
    )
    max_minutes: float | None = Field(
        None, gt=0, le=1e6, description="By the clock, however many workers take part."
    )
    space: Space | None = Field(
        None,
        min_length=1,
        max_length=30,
        description="Left out: the task's own, around the network that the defaults chose.",
        examples=[{"train.lr": {"low": 1e-4, "high": 1e-2, "log": True}}],
    )
    sampler: Literal["tpe", "random"] = "tpe"
    prune: bool = Field(True, description="End trials that fall behind the median.")


class SweepSummary(BaseModel):
    space: dict[str, Dimension] | None = Field(None, description="Once it is known.")
    metric: str | None = None
    leader: int | None = Field(
        None, description="The best trial's number; in the end, the winner's."
    )
    importance: dict[str, float] = Field({}, description="Each setting's share, the largest first.")
    seconds: float = Field(0.0, description="How long trials have been running.")


class FoldScores(BaseModel):
    mean: float | None
    std: float | None = Field(description="The sample's, over the folds.")
    folds: list[float | None]


def with_params(fields: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in which names such as "train.augment.hue" have these values."""
    result = dict(fields)
    for name, value in params.items():
        head, _, rest = name.partition(".")
        inner = result.get(head)
        section = inner if isinstance(inner, dict) else {}
        result[head] = with_params(section, {rest: value}) if rest else value
    return result


def value_of(fields: Mapping[str, Any], name: str) -> Any:
    found: Any = fields
    for part in name.split("."):
        found = found.get(part) if isinstance(found, Mapping) else None
    return found

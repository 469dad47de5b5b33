"""The strictness that every part of a spec shares."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, model_validator

from tercel_core.errors import did_you_mean


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("the text holds a NUL character; remove it")
    return text


Text = Annotated[str, StringConstraints(min_length=1, max_length=4096), AfterValidator(_storable)]


class SpecPart(BaseModel):
    """A field left at None is inferred, and the choice is written into the resolved spec."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    hint = did_you_mean(str(key), cls.model_fields)
                    known = f" The known keys are {', '.join(cls.model_fields)}."
                    raise ValueError(f"unknown key {key!r}.{hint or known}")
        return given

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy in which these values fill the fields that are still None."""
        return self.replace(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def replace(self, **values: Any) -> Self:
        return self.model_validate({**dict(self), **values})


def dotted(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Nested fields by names such as "train.augment.hue"."""
    flat = {name: value for name, value in fields.items() if not isinstance(value, dict)}
    for name in fields.keys() - flat.keys():
        flat |= {f"{name}.{inner}": value for inner, value in dotted(fields[name]).items()}
    return flat


def describe_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one message that names each field."""
    messages = []
    for error in errors:
        field = ".".join(str(part) for part in error["loc"] if part not in ("body", "query"))
        reason = error["msg"].removeprefix("Value error, ")
        messages.append(f"{field}: {reason}" if field else reason)
    return "; ".join(messages[:10])

"""Expands a spec's `recipe`, which is one of a task's presets of ordinary fields."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from tercel_core.errors import did_you_mean
from tercel_core.spec.tasks import schemas

RECIPES = {
    name: {"task": task, **preset}
    for task, schema in schemas().items()
    for name, preset in schema.recipes.items()
}


def apply_recipe(given: Mapping[str, Any]) -> dict[str, Any]:
    """The named recipe's fields, with the explicit ones laid over them."""
    name = given["recipe"]
    if name not in RECIPES:
        hint = did_you_mean(name, RECIPES) or f" The recipes are {', '.join(RECIPES)}."
        raise ValueError(f"recipe: unknown recipe {name!r}.{hint}")
    return overlay(RECIPES[name], given)


def overlay(preset: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(preset)
    for key, value in given.items():
        if isinstance(value, BaseModel):
            value = value.model_dump(exclude_unset=True)
        if isinstance(value, dict) and isinstance(preset.get(key), dict):
            merged[key] = overlay(preset[key], value)
        elif value is not None or key not in preset:
            merged[key] = value
    return merged

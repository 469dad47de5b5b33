"""Builds a job's spec from a file and from flags."""

import json
from contextlib import suppress
from pathlib import Path

import typer

from tercel.shapes import Json


def build_spec(path: Path, flags: Json, assignments: list[str]) -> Json:
    """Flags that are None were not given."""
    is_spec = path.suffix.lower() == ".json" and not path.is_dir()
    spec = read_spec(path) if is_spec else {}
    for field, value in flags.items():
        if value is not None:
            set_field(spec, field, value)
    for assignment in assignments:
        assign(spec, assignment)
    if not is_spec:
        set_field(spec, "dataset.path", str(path))
    return spec


def read_spec(path: Path) -> Json:
    try:
        spec = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise typer.BadParameter(f"{path} cannot be read as JSON: {error}") from None
    if not isinstance(spec, dict):
        raise typer.BadParameter(
            f'{path} must hold an object, as in {{"dataset": {{"path": "leaves"}}}}'
        )
    return spec


def set_field(spec: Json, field: str, value: object) -> None:
    """`field` has dots, as `train.epochs` does."""
    *parents, name = field.split(".")
    for parent in parents:
        if spec.get(parent) is None:
            spec[parent] = {}
        if not isinstance(spec := spec[parent], dict):
            raise typer.BadParameter(f"{field} cannot be set, as {parent} has no fields")
    spec[name] = value


def assign(spec: Json, assignment: str) -> None:
    """A value is JSON, or else text."""
    field, equals, text = assignment.partition("=")
    if not (equals and all(field.split("."))):
        raise typer.BadParameter(f"write {assignment!r} as FIELD=VALUE, as in train.epochs=5")
    value: object = text
    with suppress(ValueError):
        value = json.loads(text, parse_constant=str)
    set_field(spec, field, value)

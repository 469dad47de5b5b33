"""Describes the Python names and the commands that stay compatible from release to release."""

import dataclasses
import inspect
from pkgutil import resolve_name

from pydantic import BaseModel


def describe(name):
    """The parameters of a function or constructor, and the fields and bases of a class."""
    thing = resolve_name(name)
    if not inspect.isclass(thing):
        return {"parameters": _parameters(thing)} if inspect.isfunction(thing) else {}
    if issubclass(thing, dict):
        return {"fields": sorted(thing.__annotations__)}
    if issubclass(thing, BaseModel):
        kind = thing.model_fields.get("type")
        return {"fields": sorted(thing.model_fields), "type": kind and kind.default}
    if issubclass(thing, Exception):
        return {"bases": [base.__name__ for base in thing.__mro__]}
    fields = [f.name for f in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    public = sorted({member for member in [*fields, *dir(thing)] if not member.startswith("_")})
    return {"fields": public, "parameters": _parameters(thing)}


def _parameters(function):
    """Positions are given where an argument can be passed by position, and plain defaults."""
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        default, kind = parameter.default, parameter.kind
        is_plain = isinstance(default, str | int | float | None)
        described[parameter.name] = {
            "position": position if kind is parameter.POSITIONAL_OR_KEYWORD else None,
            "required": default is parameter.empty and not kind.name.startswith("VAR_"),
            **({"default": default} if is_plain else {}),
        }
    return described


def describe_commands():
    from typer.main import get_command

    from tercel.cli import app

    return dict(_commands("tercel", get_command(app)))


def _commands(name, command):
    parameters, position = {}, 0
    for parameter in command.params:
        described = {"required": parameter.required}
        if parameter.param_type_name == "argument":
            position += 1
            parameters[f"argument {position}"] = described | {"values": parameter.nargs}
        else:
            described |= {"is_flag": parameter.is_flag, "repeats": parameter.multiple}
            parameters |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], described)
    yield name, {"parameters": parameters}
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)

"""Arguments that several commands take, and how they print."""

import json
from collections.abc import Callable
from typing import Annotated, TypeVar

import typer

Answer = TypeVar("Answer")
AsJson = Annotated[bool, typer.Option("--json", help="Print the route's JSON and nothing else.")]
JobId = Annotated[
    str, typer.Argument(metavar="JOB", help="A job's id, or a model's name or name@3.")
]
Minutes = Annotated[float | None, typer.Option(help="A budget of running time.")]
Reference = Annotated[str, typer.Argument(help="A name, name@3 or a job's id.")]
Search = Annotated[str | None, typer.Option(help="Words in the name, notes or tags.")]
Tags = Annotated[list[str] | None, typer.Option(help="Only those with this tag.")]


def print_as(as_json: bool, answer: Answer, show: Callable[[Answer], object]) -> None:
    if as_json:
        print(json.dumps(answer))
    else:
        show(answer)

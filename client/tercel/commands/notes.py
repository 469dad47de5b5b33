"""The command that writes notes and tags."""

import re
from typing import Annotated

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.options import AsJson, print_as
from tercel.connection import ApiError, route
from tercel.shapes import Json

app = typer.Typer()


@app.command()
def note(
    subject: Annotated[str, typer.Argument(help="A job's or a data set's id, a name or name@3.")],
    text: Annotated[str | None, typer.Argument(help="It replaces the notes.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Add this tag.")] = None,
    untag: Annotated[list[str] | None, typer.Option(help="Remove this tag.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write notes and tags on a job, a data set or a model version."""
    client = Client()
    address, tags = _found(client, subject)
    tags = [each for each in [*tags, *(tag or ())] if each not in (untag or ())]
    noted: Json = client.note(address, text, tags if tag or untag else None)
    print_as(as_json, noted, display.show_notes)


def _found(client: Client, subject: str) -> tuple[str, list[str]]:
    """Its address and its tags."""
    if not re.fullmatch("[0-9a-f]{32}", subject):
        name, _, number = subject.partition("@")
        model = client.model(name)
        number = number or str(model["champion"])
        versions = {str(each["version"]): each["tags"] for each in model["versions"]}
        return route("models", name, "versions", number), versions.get(number, [])
    try:
        return route("datasets", subject), client.dataset(subject)["tags"]
    except ApiError:
        return route("jobs", subject), client.job(subject)["tags"]

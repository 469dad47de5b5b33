"""The commands that use and manage models at TERCEL_URL."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tercel import display
from tercel.client import Client
from tercel.commands.options import AsJson, Reference, print_as
from tercel.exits import Exit
from tercel.masks import save_masks
from tercel.shapes import Model

app = typer.Typer()
Expected = Annotated[
    int | None, typer.Option(min=1, help="The champion that you saw. Refused if it is another now.")
]
Number = Annotated[int | None, typer.Argument(min=1)]


@app.command()
def predict(
    model: Reference,
    files: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, readable=True)],
    masks: Annotated[
        Path | None, typer.Option(file_okay=False, help="Save predicted masks in this folder.")
    ] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Allow int8 and half precision.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send files to a model. Exits with 1 if one could not be read."""
    answer = Client().predict(model, files, mode="fast" if fast else "exact")
    if masks:
        save_masks(answer, files, masks)
    print_as(as_json, answer, display.show_predictions)
    if any("error" in prediction for prediction in answer["predictions"]):
        raise typer.Exit(Exit.FAILED)


@app.command()
def models(name: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """List the versions of every model, or those of one with its evaluations."""
    client = Client()
    if name:
        print_as(as_json, client.model(name), lambda model: display.show_models(client, [model]))
        if not as_json and (evaluations := client.jobs("evaluate", name)["items"]):
            display.say("")
            display.show_evaluations(client, evaluations)
    else:
        print_as(as_json, client.models(), lambda page: display.show_models(client, page["items"]))


@app.command()
def tasks(as_json: AsJson = False) -> None:
    """List the tasks that the service can train, with their metrics and architectures."""
    print_as(as_json, Client().tasks(), display.show_tasks)


@app.command()
def compare(
    name: str,
    a: Number = None,
    b: Number = None,
    on: Annotated[str | None, typer.Option(help="The id of an evaluation of either.")] = None,
    as_json: AsJson = False,
) -> None:
    """How version B differs from A; by default the latest from the champion."""
    print_as(as_json, Client().compare(name, a, b, on), display.show_comparison)


@app.command()
def promote(
    name: str, version: int, expected_champion: Expected = None, as_json: AsJson = False
) -> None:
    """Make a version the champion."""
    print_as(as_json, Client().promote(name, version, expected_champion), _show_champion)


@app.command()
def rollback(name: str, expected_champion: Expected = None, as_json: AsJson = False) -> None:
    """Undo the latest promotion."""
    print_as(as_json, Client().rollback(name, expected_champion), _show_champion)


@app.command()
def export(
    model: Annotated[str, typer.Argument(help="A name or name@3.")],
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Ending in .onnx, or a bundle.")],
) -> None:
    """Save a model as ONNX, or as a bundle that another Tercel imports."""
    client, (name, _, number) = Client(), model.partition("@")
    if number and not number.isdecimal():
        raise typer.BadParameter("give a name, or a name and a version as in leaves@3")
    form: Literal["onnx", "bundle"] = "onnx" if file.suffix.lower() == ".onnx" else "bundle"
    client.export(name, int(number or client.model(name)["champion"]), file, form)


@app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str | None, typer.Option(help="By default, the name that it had.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add an exported bundle as a version."""
    added = Client().import_model(file, name)
    print_as(as_json, added, lambda version: display.say(f"It is version {version['version']}."))


def _show_champion(model: Model) -> None:
    display.say(f"The champion is {model['name']}@{model['champion']}.")

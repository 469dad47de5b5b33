"""The commands that use and manage models at TERCEL_URL."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tercel import display
from tercel.answer_table import save_table
from tercel.client import Client
from tercel.commands.options import AsJson, Reference, Search, Tags, print_as
from tercel.exits import Exit
from tercel.masks import save_drawn, save_masks
from tercel.packing import images_in
from tercel.shapes import Model

app = typer.Typer()
Expected = Annotated[
    int | None, typer.Option(min=1, help="The champion that you saw. Refused if it is another now.")
]
# A bundle under such a name would be taken for what it is not.
OTHER_FORMATS = {
    ".tflite", ".pt", ".pth", ".ckpt", ".torchscript", ".pte", ".pb", ".h5", ".keras",
    ".mlmodel", ".mlpackage", ".engine", ".xml", ".ort",
}  # fmt: skip
Number = Annotated[int | None, typer.Argument(min=1)]


@app.command()
def predict(
    model: Reference,
    files: Annotated[
        list[Path], typer.Argument(exists=True, readable=True, help="Files or folders.")
    ],
    masks: Annotated[
        Path | None, typer.Option(file_okay=False, help="Save masks or heat maps in this folder.")
    ] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Allow int8 and half precision.")] = False,
    as_json: AsJson = False,
    csv: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write a row for each answer or box.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(file_okay=False, help="Save drawn pictures in this folder.")
    ] = None,
) -> None:
    """Send files to a model. Exits with 1 if one could not be read."""
    files = [file for path in files for file in (images_in(path) if path.is_dir() else [path])]
    answer = Client().predict(model, files, mode="fast" if fast else "exact")
    if csv:
        save_table(answer, files, csv)
    if masks:
        save_masks(answer, files, masks)
    if draw:
        save_drawn(answer, files, draw)
    print_as(as_json, answer, display.show_predictions)
    if any("error" in prediction for prediction in answer["predictions"]):
        raise typer.Exit(Exit.FAILED)


@app.command()
def models(
    name: Annotated[str | None, typer.Argument()] = None,
    as_json: AsJson = False,
    search: Search = None,
    tag: Tags = None,
) -> None:
    """List the versions of every model, or those of one with its evaluations."""
    client = Client()
    if name:
        print_as(as_json, client.model(name), lambda model: display.show_models(client, [model]))
        if not as_json and (evaluations := client.jobs("evaluate", name)["items"]):
            display.say("")
            display.show_evaluations(client, evaluations)
    else:
        found = client.models(search, tag or ())
        print_as(as_json, found, lambda page: display.show_models(client, page["items"]))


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
def rename(name: str, new_name: str, as_json: AsJson = False) -> None:
    """Give a model another name. The old one stops answering at once."""
    print_as(as_json, Client().rename(name, new_name), _show_champion)


@app.command()
def delete(
    model: Annotated[str, typer.Argument(help="name@3, or a name for all its versions.")],
    expected_champion: Annotated[
        int | None, typer.Option(min=1, help="The champion's number, to delete a whole model.")
    ] = None,
) -> None:
    """Delete a version that is not the champion, or a whole model. Jobs stay."""
    name, number = _parted(model)
    if number is None:
        Client().delete_model(name, expected_champion)
    else:
        Client().delete_version(name, number)
    display.say(f"{model} is deleted.")


@app.command()
def export(
    model: Annotated[str, typer.Argument(help="A name or name@3.")],
    file: Annotated[Path, typer.Argument(dir_okay=False, help="Ending in .onnx, or a bundle.")],
    int8: Annotated[bool, typer.Option("--int8", help="The ONNX graph of fast mode.")] = False,
) -> None:
    """Save a model as ONNX, or as a bundle that another Tercel imports."""
    client, (name, number) = Client(), _parted(model)
    form: Literal["onnx", "bundle"] = "onnx" if file.suffix.lower() == ".onnx" else "bundle"
    if file.suffix.lower() in OTHER_FORMATS or (int8 and form != "onnx"):
        endings = ".onnx" if int8 else ".onnx, or in .safetensors for a bundle"
        raise typer.BadParameter(f"Tercel writes no {file.suffix} file; end the name in {endings}")
    version = client.model(name)["champion"] if number is None else number
    client.export(name, version, file, form, "int8" if int8 else "fp32")


@app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str | None, typer.Option(help="By default, the name that it had.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add an exported bundle as a version."""
    added = Client().import_model(file, name)
    print_as(as_json, added, lambda version: display.say(f"It is version {version['version']}."))


def _parted(reference: str) -> tuple[str, int | None]:
    name, _, number = reference.partition("@")
    if number and not number.isdecimal():
        raise typer.BadParameter("give a name, or a name and a version as in leaves@3")
    return name, int(number) if number else None


def _show_champion(model: Model) -> None:
    display.say(f"The champion is {model['name']}@{model['champion']}.")

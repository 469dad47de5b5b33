"""The whole way in one command: start the service, train, show mistakes, predict."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tercel import display
from tercel.client import Client
from tercel.following import follow
from tercel.shapes import Job

app = typer.Typer()
DRAWN_MINUTES = 0.75
# The demo must leave a real installation's database and queue alone.
OWN_STATE = dict.fromkeys(("TERCEL_DATABASE_URL", "TERCEL_BROKER_URL", "TERCEL_STORAGE_URL"), "")


@app.command()
def demo(
    data: Annotated[
        Path | None, typer.Argument(exists=True, file_okay=False, help="By default, a drawn one.")
    ] = None,
    max_minutes: Annotated[float | None, typer.Option(help="A budget of running time.")] = None,
    task: Annotated[str | None, typer.Option(help="By default, inferred from the data.")] = None,
) -> None:
    """Start a service in a new home, train, show the mistakes, predict, and end."""
    from tercel.drawn_demos import DRAWERS
    from tercel.local import local_service
    from tercel_core.spec.tasks import schemas

    targets = {name: schema.target for name, schema in schemas().items()}
    offered = [name for name, target in targets.items() if data or target in DRAWERS]
    if task not in (None, *offered):
        raise typer.BadParameter(f"use {', '.join(offered)}", param_hint="--task")
    home = Path(tempfile.mkdtemp(prefix="tercel-demo-"))
    folder = data.resolve() if data else home / f"drawn-{task or 'leaves'}"
    if not data:
        DRAWERS[targets[task] if task else "tags"](folder)
        max_minutes = max_minutes or DRAWN_MINUTES
    with local_service(home, [folder], env=OWN_STATE) as service, Client(service.url) as client:
        spec = {"dataset": {"path": str(folder)}, "train": {"max_minutes": max_minutes}}
        job = follow(client, client.submit(spec | {"task": task})["id"])
        display.show_job(client, job)
        if job["status"] != "succeeded":
            raise typer.Exit(1)
        display.say("\nPredictions for files that it was not trained on:")
        display.show_predictions(client.predict(job["name"], _held_out(client, job, folder)))
    display.say(f"\nTo serve this model and see it in the dashboard: tercel up --home {home}")


def _held_out(client: Client, job: Job, folder: Path) -> list[Path]:
    samples = client.samples(job["id"], "test" if job["metrics"]["test"] else "val")
    paths = [path for row in samples if (path := folder / row["sample"]).is_file()]
    return paths[:: max(1, len(paths) // 3)][:3]

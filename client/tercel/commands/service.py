"""The commands that run the service."""

import json
import os
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from tercel_core.errors import InvalidInput

if TYPE_CHECKING:
    from tercel_core.state.service import Service

app = typer.Typer()
Home = Annotated[
    Path | None, typer.Option(help="Where all state is kept. Default: TERCEL_HOME or ~/.tercel.")
]
Host = Annotated[str, typer.Option(help="Beyond loopback, every request needs a token.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]
DataRoots = Annotated[
    list[Path] | None,
    typer.Option(exists=True, file_okay=False, help="Jobs may read here. Default: this folder."),
]


@app.command()
def up(
    home: Home = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    data_root: DataRoots = None,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Jobs at a time. Default: one for each GPU, or one.")
    ] = None,
) -> None:
    """Migrate, then run the API and the workers until Ctrl-C."""
    from tercel.stack import require_free_port, run_stack

    require_free_port(host, port)
    if data_root:
        os.environ["TERCEL_DATA_ROOTS"] = json.dumps([str(root.resolve()) for root in data_root])
    service = migrated(home)
    service.store.create()
    run_stack(service.settings, host, port, workers)


@app.command()
def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API alone."""
    connected(None)  # Reports a wrong setting in a line, not a traceback.
    _exec_module("tercel_api", host, str(port))


@app.command()
def worker(
    check: Annotated[
        bool, typer.Option("--check", help="Start none; exit with 1 unless one lives on this host.")
    ] = False,
) -> None:
    """Run one worker, which leases this machine's GPUs to its jobs."""
    from tercel_core.state.jobs import workers

    service = connected(None)
    if not check:
        _exec_module("tercel_worker")
    with service.database.read() as session:
        hosts = [row.host for row in workers.alive(session, service.settings.lease_seconds)]
    raise typer.Exit(int(socket.gethostname() not in hosts))


@app.command()
def migrate() -> None:
    """Create the database and the store, or bring them up to this release."""
    migrated(None).store.create()


def connected(home: Path | None) -> "Service":
    from tercel_core.state.service import Service

    if home:
        os.environ["TERCEL_HOME"] = str(home.resolve())
    return Service.connect()


def migrated(home: Path | None) -> "Service":
    from tercel_core.state.migrate import migrate as migrate_database

    service = connected(home)
    try:
        migrate_database(service.database)
        service.broker.declare()
    except OSError as error:
        raise InvalidInput(
            "invalid_setting",
            f"The home folder cannot be written ({error}). Choose another --home.",
        ) from None
    return service


def _exec_module(module: str, *arguments: str) -> NoReturn:
    os.execv(sys.executable, [sys.executable, "-P", "-m", module, *arguments])

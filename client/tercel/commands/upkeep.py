"""The commands that look after an installation. They run on the service's machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tercel import display
from tercel.commands.service import Home, connected, migrated
from tercel_core.errors import Unavailable

app = typer.Typer()


@app.command()
def doctor(home: Home = None) -> None:
    """Check what the service needs, and say how to mend what fails."""
    from tercel.doctor import run_checks

    rows = [(name, *finding) for name, finding in run_checks(connected(home))]
    display.table(("part", "state", "detail"), rows)
    raise typer.Exit(int(any(state == "failed" for _, state, _ in rows)))


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new zip file.")], home: Home = None
) -> None:
    """Save the database and all artifacts, also while the service runs."""
    from tercel_core.state.backup import back_up

    with _disk_errors_named():
        back_up(connected(home), file)
    display.say(f"Saved {file}, {file.stat().st_size / 1e6:.1f} MB.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], home: Home = None
) -> None:
    """Fill a new home folder from a backup."""
    from tercel_core.state import backup

    with _disk_errors_named():
        backup.restore(connected(home), file)
    display.say(f"Restored to {migrated(home).settings.home}. Unfinished jobs will go on.")


@contextmanager
def _disk_errors_named() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable("disk_error", f"{error}. Check the disk's room and rights.") from None

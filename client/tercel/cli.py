"""The `tercel` command. Its parts import what they need late, so that `--help` is quick."""

import sys
from importlib.util import find_spec

import typer

from tercel.commands import (
    datasets,
    demo,
    disk,
    jobs,
    labelling,
    models,
    notes,
    review,
    service,
    token,
    upkeep,
    weights,
)
from tercel.connection import TRANSIENT_CODES
from tercel.exits import Exit
from tercel.following import note
from tercel_core.errors import TercelError

app = typer.Typer(
    help="Turn a folder of labelled images into a served model, and see where it is wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (service, datasets, jobs, models, notes, review, labelling, disk, upkeep, demo):
    app.add_typer(group.app)
app.add_typer(token.app, name="token")
app.add_typer(weights.app, name="weights")


def main() -> None:
    try:
        app()
    except TercelError as error:
        note(f"Error ({error.code}): {error.detail}")
        sys.exit(Exit.UNREACHABLE if error.code in TRANSIENT_CODES else Exit.FAILED)
    except ImportError:
        if find_spec("tercel_api"):
            raise
        note(
            "Error (service_not_installed): This command needs the service, and only the client "
            "is installed. In Tercel's repository, run: "
            "pip uninstall tercel-client && pip install ."
        )
        sys.exit(Exit.FAILED)
    except OSError as error:
        note(f"Error: {error}. Check the path, its permissions and the disk.")
        sys.exit(Exit.FAILED)

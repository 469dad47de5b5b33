"""Access tokens. These commands open the database, so they run on the service's machine."""

from typing import Annotated, Literal

import typer

from tercel import display
from tercel.commands.service import Home, migrated

app = typer.Typer(help="Make, list and revoke access tokens.", no_args_is_help=True)


@app.command()
def create(
    scope: Annotated[Literal["read", "predict", "write"], typer.Option()], home: Home = None
) -> None:
    """Print a new token, once. From the first one on, every request needs a token."""
    from tercel_core.state.access import tokens

    with migrated(home).database.write() as session:
        secret = tokens.create(session, scope)
    print(secret)


@app.command("list")
def list_tokens(home: Home = None) -> None:
    """Show each token's id and scope."""
    from tercel_core.state.access import tokens

    with migrated(home).database.read() as session:
        rows = [
            (token.id, token.scope, f"{token.created_at:%F}", "yes" if token.revoked_at else "")
            for token in tokens.every(session)
        ]
    display.table(("id", "scope", "created", "revoked"), rows)


@app.command()
def revoke(token_id: str, home: Home = None) -> None:
    """Make a token useless at once."""
    from tercel_core.state.access import tokens

    with migrated(home).database.write() as session:
        tokens.revoke(session, token_id)

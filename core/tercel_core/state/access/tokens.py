"""Access tokens. Only their hashes are stored."""

import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from tercel_core.errors import NotFound
from tercel_core.state.tables import Scope, Token, now


def create(session: Session, scope: Scope) -> str:
    token_id = secrets.token_hex(4)
    secret = f"tercel_{token_id}_{secrets.token_urlsafe(32)}"
    session.add(Token(id=token_id, digest=_digest(secret), scope=scope))
    return secret


def every(session: Session) -> list[Token]:
    return list(session.scalars(select(Token).order_by(Token.created_at)))


def revoke(session: Session, token_id: str) -> None:
    token = session.get(Token, token_id)
    if token is None:
        raise NotFound("token_not_found", "No token has this id. `tercel token list` shows them.")
    token.revoked_at = token.revoked_at or now()


def any_ever_made(session: Session) -> bool:
    return session.scalar(select(Token.id).limit(1)) is not None


def scope_of(session: Session, secret: str) -> Scope | None:
    return session.scalar(select(Token.scope).filter_by(digest=_digest(secret), revoked_at=None))


def _digest(secret: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()

"""Which version of a model serves, and the history of that."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict
from tercel_core.state.events import announce
from tercel_core.state.tables import ChampionChange, Change, ModelVersion, NamedModel


def promote(session: Session, model: NamedModel, version: int, how: Change, detail: str) -> None:
    """The caller holds the model's row locked."""
    if version != model.champion:
        change = {"name": model.name, "version": version, "previous": model.champion or None}
        change |= {"how": how, "detail": detail}
        session.add(ChampionChange(**change))
        announce(session, "model.promoted", change)
        model.champion = version


def history(session: Session, name: str, before: int | None, limit: int) -> list[ChampionChange]:
    """The newest first."""
    query = select(ChampionChange).filter_by(name=name).order_by(ChampionChange.number.desc())
    query = query if before is None else query.where(ChampionChange.number < before)
    return list(session.scalars(query.limit(limit)))


def predecessor(session: Session, name: str) -> int | None:
    """A rollback undoes a promotion, so a second one goes further back and not forth again."""
    line: list[int] = []
    changes = select(ChampionChange.how, ChampionChange.version).filter_by(name=name)
    for how, version in session.execute(changes.order_by(ChampionChange.number)):
        if how == "rollback":  # It may have passed over deleted versions.
            while line[-1] != version:
                line.pop()
        else:
            line.append(version)
    kept = set(session.scalars(select(ModelVersion.version).filter_by(name=name))) - set(line[-1:])
    return next((version for version in reversed(line) if version in kept), None)


def require_champion(model: NamedModel, expected: int | None) -> None:
    if expected not in (None, model.champion):
        raise Conflict(
            "champion_changed",
            f"Nothing was changed, as the champion of {model.name!r} is now version "
            f"{model.champion}, not {expected}. Look again.",
        )


def rollback_target(session: Session, model: NamedModel, expected: int | None) -> int:
    version = predecessor(session, model.name)
    if version is None:
        raise Conflict(
            "nothing_to_roll_back",
            f"No version of {model.name!r} served before this one. Promote the one that you want.",
        )
    if expected not in (None, version):
        raise Conflict(
            "champion_changed",
            f"Nothing was changed, as a rollback now leads to version {version}, not {expected}. "
            "Look again.",
        )
    return version

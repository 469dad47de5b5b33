"""Each version's latest requests, as all API processes have seen them, and whether they drift."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from tercel_core.analysis import drift
from tercel_core.state.events import announce
from tercel_core.state.tables import DriftWindow, ModelVersion, NamedModel, now

# A score that hovers at its limit is announced once: it must fall below this to count again.
CALM = 0.7


def extend(
    session: Session, job_id: str, signatures: Sequence[bytes], reference: np.ndarray
) -> None:
    version = session.scalar(select(ModelVersion).filter_by(job_id=job_id).with_for_update())
    if version is None:
        return
    window = session.get(DriftWindow, job_id)
    window = window or DriftWindow(job_id=job_id, model=version.name, signatures=b"")
    rows = np.frombuffer(b"".join([window.signatures, *signatures]), np.float32)
    recent = rows.reshape(-1, drift.WIDTH)[-drift.WINDOW :]
    verdict = drift.compare(reference, recent, version.classes)
    window.signatures, window.verdict = recent.tobytes(), verdict.model_dump()
    if verdict.drifted and not window.is_announced:
        named = {"name": version.name, "version": version.version}
        announce(session, "model.drifted", named | window.verdict)
    window.is_announced = verdict.drifted or bool(window.is_announced and verdict.score >= CALM)
    window.updated_at = now()
    session.add(window)


def of_champions(session: Session) -> list[tuple[str, dict[str, float]]]:
    query = (
        select(DriftWindow.model, DriftWindow.verdict)
        .join(ModelVersion, ModelVersion.job_id == DriftWindow.job_id)
        .join(NamedModel, NamedModel.name == ModelVersion.name)
        .where(NamedModel.champion == ModelVersion.version)
    )
    return [(name, verdict) for name, verdict in session.execute(query)]

"""Recognises a request that is posted again with its Idempotency-Key, also after an upgrade."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from tercel_core.errors import Conflict
from tercel_core.files import fingerprint
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.state.tables import Job, Json

# Database revision 0001 kept only a hash of the request, filled in with these defaults.
HASHED_DEFAULTS: Json = {
    **{"kind": "train", "priority": 0, "require": {}, "network": {}},
    "dataset": {"split": {"val": 0.15, "test": 0.15, "seed": 0}},
    "trackers": {"wandb": {"project": "tercel"}, "clearml": {"project": "tercel"}},
    "train": {"accumulation": 1, "augment": {}, "seed": 0, "precision": "auto", "devices": 1}
    | {"momentum": 0.9, "nesterov": False, "final_lr": 0.0},
}


def earlier_job(session: Session, key: str, request: Json, spec: JobSpec) -> Job | None:
    job = session.scalar(select(Job).filter_by(idempotency_key=key))
    if job is None:
        return None
    if job.request_hash:
        given = spec.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        is_same = job.request_hash == fingerprint(
            _as_hashed(spec.as_json(), given, HASHED_DEFAULTS)
        )
    else:
        is_same = parse_spec(job.request).as_json() == parse_spec(request).as_json()
    if not is_same:
        raise Conflict(
            "idempotency_key_reused",
            f"Idempotency-Key was used for job {job.id}, with another spec. Use a new key.",
        )
    return job


def _as_hashed(parsed: Json, given: Json, defaults: Json) -> Json:
    return {
        name: _as_hashed(value, given.get(name, {}), defaults[name])
        if isinstance(defaults.get(name), dict)
        else given.get(name, defaults.get(name))
        for name, value in parsed.items()
        if name in given or name in defaults
    }

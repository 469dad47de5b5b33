"""Jobs and their events, corrections, models and their versions, splits, workers and tokens."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)


def required(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, **options) for name in names]


def optional(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name in names]


def upgrade() -> None:
    op.create_table(
        "jobs",
        *required(sa.Integer, "number", primary_key=True),
        *required(sa.String, "id", unique=True),
        *optional(sa.String, "idempotency_key", unique=True),
        *required(sa.String, "kind", "name", "status", "request_hash"),
        *optional(sa.String, "task", "worker", "bundle", "samples", "dataset_id"),
        *required(sa.Integer, "priority", "devices", "revision"),
        *required(sa.Integer, "attempt", "crashes", "furthest_step", "event_count"),
        *required(sa.Boolean, "stop_requested", "is_pruned"),
        *required(sa.JSON, "spec", "progress", "metrics", "bad_cases", "trackers", "warnings"),
        *optional(sa.JSON, "classes", "splits", "best", "verification", "model"),
        *optional(sa.JSON, "report", "review", "output", "error"),
        *required(TIME, "created_at"),
        *optional(TIME, "lease_until", "started_at", "finished_at"),
    )
    op.create_index("jobs_by_status", "jobs", ["status", "number"])
    op.create_table(
        "job_events",
        *required(sa.String, "job_id", primary_key=True),
        *required(sa.Integer, "number", primary_key=True, autoincrement=False),
        *required(sa.String, "type"),
        *optional(sa.Integer, "step"),
        *required(sa.JSON, "data"),
        *required(TIME, "time"),
    )
    op.create_index("job_events_by_type", "job_events", ["job_id", "type", "number"])
    op.create_table(
        "corrections",
        *required(sa.Integer, "id", primary_key=True),
        *required(sa.String, "dataset_id", index=True),
        *required(sa.Integer, "revision"),
        *optional(sa.Integer, "undone_in"),
        *required(sa.String, "sample", "digest", "action"),
        *optional(sa.String, "label"),
        *optional(sa.JSON, "box"),
        *required(TIME, "time"),
    )
    op.create_table(
        "models",
        *required(sa.String, "name", primary_key=True),
        *required(sa.Integer, "champion", "latest"),
        *required(TIME, "created_at"),
    )
    op.create_table(
        "model_versions",
        *required(sa.String, "name", primary_key=True),
        *required(sa.Integer, "version", primary_key=True, autoincrement=False),
        *required(sa.String, "job_id", unique=True),
        *required(sa.String, "task", "bundle"),
        *optional(sa.String, "data_revision"),
        *required(sa.JSON, "classes", "metrics", "promotion", "spec", "runtimes"),
        *required(sa.Boolean, "is_imported"),
        *required(TIME, "created_at"),
    )
    op.create_table(
        "champion_changes",
        *required(sa.Integer, "number", primary_key=True),
        *required(sa.String, "name", index=True),
        *required(sa.Integer, "version"),
        *optional(sa.Integer, "previous"),
        *required(sa.String, "how", "detail"),
        *required(TIME, "time"),
    )
    op.create_table(
        "split_assignments",
        *required(sa.String, "scheme", "digest", primary_key=True),
        *required(sa.String, "split"),
    )
    op.create_table(
        "workers",
        *required(sa.String, "id", primary_key=True),
        *required(sa.String, "host"),
        *required(sa.JSON, "gpus", "jobs"),
        *required(sa.Integer, "devices"),
        *required(TIME, "seen_at"),
    )
    op.create_table(
        "tokens",
        *required(sa.String, "id", primary_key=True),
        *required(sa.String, "digest", unique=True),
        *required(sa.String, "scope"),
        *required(TIME, "created_at"),
        *optional(TIME, "revoked_at"),
    )

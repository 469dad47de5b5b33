"""Data sets grow and are labelled; models capture requests and watch drift; webhooks are sent."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

TIME = sa.DateTime(timezone=True)


def key(name: str, kind: Any = sa.String, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, **options)


def required(name: str, kind: Any = sa.String, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def upgrade() -> None:
    op.add_column("corrections", sa.Column("annotation", sa.JSON))
    op.add_column("corrections", sa.Column("origin", sa.String))
    op.add_column("corrections", sa.Column("split", sa.String))
    op.add_column("datasets", required("has_new_captures", sa.Boolean, server_default=sa.false()))
    op.create_table(
        "additions",
        key("dataset_id"),
        key("revision", sa.Integer, autoincrement=False),
        required("classes", sa.JSON),
        sa.Column("source", sa.JSON),
        required("is_upload", sa.Boolean),
        sa.Column("label", sa.String),
        sa.Column("source_classes", sa.JSON),
        required("time", TIME),
    )
    op.create_table(
        "labelling_queues",
        key("dataset_id"),
        sa.Column("features", sa.String),
        sa.Column("embedded_check", sa.String),
        sa.Column("ranking", sa.String),
        sa.Column("ranked_state", sa.JSON),
    )
    op.create_table(
        "queue_holds",
        key("dataset_id"),
        key("digest"),
        required("labeller"),
        required("until", TIME),
    )
    op.create_table("captures", key("model"), required("dataset_id"), required("settings", sa.JSON))
    op.create_table(
        "captured_images",
        key("dataset_id"),
        key("digest"),
        required("name"),
        required("size", sa.Integer),
        required("model"),
        required("job_id"),
        required("reason"),
        required("doubt", sa.Double),
        required("time", TIME),
        required("expires_at", TIME),
    )
    op.create_table(
        "drift_windows",
        key("job_id"),
        required("model", index=True),
        required("signatures", sa.LargeBinary),
        required("verdict", sa.JSON),
        required("is_announced", sa.Boolean),
        required("updated_at", TIME),
    )
    op.create_table(
        "webhook_deliveries",
        key("number", sa.Integer),
        required("event", sa.JSON),
        sa.Column("receiver", sa.String),
        required("attempts", sa.Integer),
        required("due_at", TIME),
        required("created_at", TIME),
    )

"""Housekeeping: notes and tags, a deleted job's row for its version, and split bundles."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for table in ("jobs", "datasets", "model_versions"):
        op.add_column(table, sa.Column("notes", sa.String, nullable=False, server_default=""))
        op.add_column(table, sa.Column("tags", sa.JSON, nullable=False, server_default="[]"))
    op.add_column(
        "jobs", sa.Column("is_deleted", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column(
        "jobs", sa.Column("keeps_files", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.add_column(
        "model_versions", sa.Column("parts", sa.JSON, nullable=False, server_default="[]")
    )
    op.add_column("model_versions", sa.Column("whole_bytes", sa.BigInteger))

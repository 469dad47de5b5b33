"""Jobs, data sets and versions have notes and tags, and a version keeps its deleted job's row."""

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

"""A job gets its candidates, and a version its latency and the licences of its weights."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("candidates", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("model_versions", sa.Column("latency_ms", sa.Double))
    op.add_column("model_versions", sa.Column("licences", sa.JSON))

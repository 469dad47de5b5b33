"""Jobs can have children, span several workers, and require a GPU."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TIME = sa.DateTime(timezone=True)


def flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    op.add_column("jobs", sa.Column("nodes", sa.Integer, nullable=False, server_default="1"))
    op.add_column("jobs", flag("needs_gpu"))
    op.add_column("jobs", flag("awaits_children"))
    op.add_column("jobs", sa.Column("parent_id", sa.String))
    op.add_column("jobs", sa.Column("queued_at", TIME))
    for name in ("child", "sweep", "cross_validation", "rendezvous"):
        op.add_column("jobs", sa.Column(name, sa.JSON))
    op.create_index("ix_jobs_parent_id", "jobs", ["parent_id"])
    op.create_index("jobs_by_urgency", "jobs", ["status", sa.text("priority DESC"), "number"])
    op.add_column("workers", sa.Column("pool", sa.String, nullable=False, server_default=""))
    op.add_column("workers", flag("is_idle"))
    op.create_table(
        "nodes",
        sa.Column("job_id", sa.String, primary_key=True),
        sa.Column("worker", sa.String, primary_key=True),
        sa.Column("pool", sa.String, nullable=False),
        sa.Column("number", sa.Integer),
        sa.Column("lease_until", TIME, nullable=False),
    )

"""A correction may hold a number, or an object's mask."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("corrections", sa.Column("value", sa.Double))
    op.add_column("corrections", sa.Column("rle", sa.JSON))

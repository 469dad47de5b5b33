"""The database's Alembic migrations. `tercel migrate` runs them."""

"""Alembic's entry point. The caller supplies a connection, in a transaction and under a lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()

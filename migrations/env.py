"""Alembic's entry point. `app.store.migrate` hands it a connection that is already locked."""

from alembic import context

from app.store.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()

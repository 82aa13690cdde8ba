"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def key(name: str, kind: Any = sa.BigInteger) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(kind: Any, *names: str, default: str | None = None) -> list[sa.Column[Any]]:
    server_default = sa.text(default) if default else None
    return [sa.Column(name, kind, nullable=False, server_default=server_default) for name in names]


def optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def counters(*names: str) -> list[sa.Column[Any]]:
    return required(sa.BigInteger, *names, default="0")


def upgrade() -> None:
    catalogue = op.create_table(
        "catalogue",
        key("id", sa.Integer),
        *counters("version", "content_version", "item_count", "dimensions", "space"),
        *required(sa.Boolean, "curated", default="false"),
    )
    op.bulk_insert(catalogue, [{"id": 1}])
    op.create_table(
        "items",
        key("key", ROW_ID),
        sa.Column("item_id", ID, nullable=False, unique=True),
        *required(sa.BigInteger, "version", "created_at"),
        *required(sa.Boolean, "posted", "deleted", default="false"),
        *required(sa.Boolean, "available", default="true"),
        *optional(sa.BigInteger, "published_at", "expires_at"),
        *optional(sa.Text, "title"),
        *optional(sa.JSON, "categories"),
        *optional(sa.LargeBinary, "vector"),
    )
    op.create_index("ix_items_version", "items", ["version"])
    op.create_table(
        "users",
        sa.Column("key", ROW_ID, primary_key=True),
        sa.Column("user_id", ID, nullable=False, unique=True),
        *optional(ID, "group_id"),
        *counters("version", "fitted_version", "log_rows", "events"),
        *optional(sa.BigInteger, "last_event_at", "assigned_at"),
        *optional(sa.Text, "arm", "experiment"),
        sa.Column("pending", sa.Boolean, sa.Computed("version > fitted_version", persisted=True)),
        sqlite_autoincrement=True,
    )
    for name in ("group_id", "assigned_at"):
        is_set = sa.text(f"{name} IS NOT NULL")
        op.create_index(
            f"ix_users_{name}", "users", [name], sqlite_where=is_set, postgresql_where=is_set
        )
    op.create_index(
        "ix_users_pending",
        "users",
        ["key"],
        sqlite_where=sa.text("pending = 1"),
        postgresql_where=sa.text("pending"),
    )
    if op.get_bind().dialect.name == "postgresql":  # room for a row's next version on its own page
        op.execute("ALTER TABLE users SET (fillfactor = 50)")
    op.create_table(
        "events",
        key("user_key"),
        key("identity"),
        *required(sa.BigInteger, "time", "item_key"),
        *optional(sa.Double, "weight", "duration"),
        *optional(sa.Text, "event_type", "event_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "arrivals",
        key("user_key"),
        key("identity"),
        *required(sa.BigInteger, "time"),
        *optional(sa.BigInteger, "ended_at"),
        *required(sa.LargeBinary, "item_keys"),
        *optional(sa.LargeBinary, "weights"),
        *optional(sa.Text, "event_id"),
        sqlite_with_rowid=False,
    )
    op.create_table("erasures", key("user_mark"), key("row_mark"), sqlite_with_rowid=False)
    jobs = op.create_table(
        "jobs",
        key("name", sa.Text),
        *counters("expires_at", "requested", "answered", "fulfilled", "generation"),
        *optional(sa.BigInteger, "last_refit_at"),
        *optional(sa.Text, "token", "last_error"),
    )
    op.bulk_insert(jobs, [{"name": "returns"}, {"name": "next"}])
    op.create_table(
        "generations",
        sa.Column("id", ROW_ID, primary_key=True),
        *required(sa.Text, "job", "recipe"),
        *counters("started_at", "published_at", "catalogue_version", "log_rows", "later_rows"),
        *counters("space"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "generation_parts",
        key("generation"),
        key("part", sa.Integer),
        *required(sa.LargeBinary, "data"),
    )
    op.create_table(
        "fits",
        key("user_key"),
        key("generation"),
        *required(sa.BigInteger, "version", "fitted_at"),
        *optional(sa.LargeBinary, "model"),
        sqlite_with_rowid=False,
    )

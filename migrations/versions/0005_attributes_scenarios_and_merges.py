"""Items and users have attributes, users have rules and other ids, and scenarios are stored."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for table in ("items", "users"):
        op.add_column(table, sa.Column("attributes", sa.JSON(none_as_null=True)))
    op.add_column("users", sa.Column("item_filter", sa.Text))
    op.add_column(
        "users", sa.Column("is_anonymous", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "attribute_names",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("owner", "name", "kind")),
    )
    op.create_table(
        "scenarios",
        sa.Column("name", Id, primary_key=True),
        sa.Column("parameters", sa.JSON, nullable=False),
    )
    op.create_table(
        "merges",
        sa.Column("user_id", Id, primary_key=True),
        sa.Column("into_id", Id, nullable=False, index=True),
        sa.Column("merged_at", sa.BigInteger, nullable=False),
        sa.Column("by_write_key", sa.Boolean, nullable=False, server_default=sa.false()),
        sqlite_with_rowid=False,
    )

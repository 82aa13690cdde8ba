"""Events may have a rating, and an item that has only been shown is marked as such."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("events", sa.Column("rating", sa.Double))
    op.add_column(
        "items", sa.Column("shown_only", sa.Boolean, nullable=False, server_default=sa.false())
    )
    # An item that arrivals have named too is still listed, since the models know its openings.
    op.execute(
        """UPDATE items SET shown_only = true WHERE NOT posted AND key IN (
            SELECT item_key FROM events GROUP BY item_key HAVING min(
                CASE WHEN event_type = 'impression' AND coalesce(weight, 0) = 0 THEN 1 ELSE 0 END
            ) = 1
        )"""
    )

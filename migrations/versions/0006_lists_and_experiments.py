"""Served lists are recorded, events may name one, and experiments are stored."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("events", sa.Column("list_id", sa.Text))
    is_set = sa.text("list_id IS NOT NULL")
    op.create_index(
        "ix_events_list_id", "events", ["list_id"], sqlite_where=is_set, postgresql_where=is_set
    )
    op.create_table(
        "lists",
        sa.Column("list_id", Id, primary_key=True),
        sa.Column("user_id", Id, nullable=False),
        sa.Column("served_at", sa.BigInteger, nullable=False, index=True),
        *(sa.Column(name, sa.Text) for name in ("scenario", "experiment", "arm")),
        sa.Column("exported", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("first_place", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("fatigue", sa.Double),
        sa.Column("item_keys", sa.LargeBinary, nullable=False),
        sa.Index("ix_lists_user_id", "user_id", "served_at"),
    )
    op.create_table(
        "list_days",
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("report", sa.JSON, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("computed_at", "took")),
    )
    experiments = op.create_table(
        "experiments",
        sa.Column("name", Id, primary_key=True),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("setting", sa.Text),
        sa.Column("result", sa.JSON(none_as_null=True)),
    )
    # The setting's last experiment runs on, until a `serve` starts without that setting.
    dealt = """SELECT experiment, min(assigned_at) FROM users
        WHERE experiment IS NOT NULL AND assigned_at IS NOT NULL
        GROUP BY experiment ORDER BY max(assigned_at) DESC LIMIT 1"""
    for setting, started_at in op.get_bind().execute(sa.text(dealt)).all():
        parts = setting.split(",")
        arms = {part.partition("=")[0]: {"objective": part.rpartition("=")[2]} for part in parts}
        objectives = (
            "utility",
            "engagement",
            "utility_rate",
            "next",
            "balanced",
            "trending",
            "newest",
        )
        if len(arms) > 1 and all(arm["objective"] in objectives for arm in arms.values()):
            plan = json.dumps({"name": setting, "arms": arms})
            row = {"name": setting, "plan": plan, "started_at": started_at, "setting": setting}
            op.bulk_insert(experiments, [row])

"""The schema. Times are integer microseconds since 1970, and packed arrays are little-endian."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Computed,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from app.data.items import ITEM_FIELDS, ItemField

metadata = MetaData()

# PostgreSQL must sort ids as Python does, so that every writer locks rows in one order.
_Id = Text().with_variant(Text(collation="C"), "postgresql")
_RowId = BigInteger().with_variant(Integer, "sqlite")


def _counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _flag(name: str, default: bool) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=text(str(default).lower()))


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _index_where_set(table: str, *names: str) -> Index:
    """Of the rows in which the last of these columns is not null."""
    is_set = text(f"{names[-1]} IS NOT NULL")
    return Index(f"ix_{table}_{names[-1]}", *names, sqlite_where=is_set, postgresql_where=is_set)


def _item_column(field: ItemField) -> Column[Any]:
    if field.kind == "flag":
        return _flag(field.name, bool(field.blank))
    types: dict[str, Any] = {
        "text": Text,
        "texts": JSON(none_as_null=True),
        "numbers": LargeBinary,  # float32
        "time": BigInteger,
        "object": JSON(none_as_null=True),
    }
    return Column(field.name, types[field.kind])


# One row. Writers of items lock it, so catalogue versions commit in order.
catalogue = Table(
    "catalogue",
    metadata,
    _key("id", Integer),
    _counter("version"),  # rises with every change to an item
    _counter("content_version"),  # the last version that added an item or changed its description
    _counter("item_count"),
    _flag("curated", False),  # only posted items are listed
    _counter("dimensions"),  # of the supplied vectors; 0 while there are none
    _counter("space"),  # rises when supplied vectors stop being comparable with earlier ones
)

items = Table(
    "items",
    metadata,
    _key("key", _RowId),  # 0, 1, 2, … with no gaps: the item's row in every array
    Column("item_id", _Id, nullable=False, unique=True),
    Column("version", BigInteger, nullable=False, index=True),
    Column("created_at", BigInteger, nullable=False),
    _flag("posted", False),
    *map(_item_column, ITEM_FIELDS),
    _flag("shown_only", False),  # nothing but impressions has named it
)

# The supplied vectors of a space that has been replaced, until lists have moved on from it.
replaced_vectors = Table(
    "replaced_vectors",
    metadata,
    _key("space"),
    _key("item_key"),
    Column("vector", LargeBinary, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("key", _RowId, primary_key=True),  # never reused, so an erased user's fit has no heir
    Column("user_id", _Id, nullable=False, unique=True),
    Column("group_id", _Id),
    _counter("version"),  # rises with every change to their log, by the rows added
    _counter("log_rows"),  # events and arrivals stored
    _counter("fitted_version"),
    _counter("events"),  # with an arrival's items counted one by one
    Column("last_event_at", BigInteger),
    Column("arm", Text),
    Column("assigned_at", BigInteger),
    Column("experiment", Text),  # the one that dealt the arm; null if a caller did
    Column("attributes", JSON(none_as_null=True)),
    Column("item_filter", Text),
    _flag("is_anonymous", False),  # only ever a tracker's anonymousId, so a write key may merge it
    # Every event updates its user. PostgreSQL touches no index while the indexed values stay the
    # same, so the backlog is indexed by this flag and not by the versions.
    Column("pending", Boolean, Computed("version > fitted_version", persisted=True)),
    Index(
        "ix_users_pending",
        "key",
        sqlite_where=text("pending = 1"),
        postgresql_where=text("pending"),
    ),
    _index_where_set("users", "group_id"),
    _index_where_set("users", "assigned_at"),
    sqlite_autoincrement=True,
)

events = Table(
    "events",
    metadata,
    _key("user_key"),
    _key("identity"),  # see identity.py
    Column("time", BigInteger, nullable=False),
    Column("item_key", BigInteger, nullable=False),
    Column("event_type", Text),
    Column("weight", Double),
    Column("duration", Double),  # seconds
    Column("event_id", Text),
    # In a long log, the user's version before the write, so that a reader can find what is new.
    Column("user_version", BigInteger),
    Column("rating", Double),
    Column("list_id", Text),
    _index_where_set("events", "list_id"),
    _index_where_set("events", "user_key", "user_version"),
    sqlite_with_rowid=False,
)

arrivals = Table(
    "arrivals",
    metadata,
    _key("user_key"),
    _key("identity"),
    Column("time", BigInteger, nullable=False),
    Column("ended_at", BigInteger),
    Column("item_keys", LargeBinary, nullable=False),  # int32
    Column("weights", LargeBinary),  # float64
    Column("event_id", Text),
    Column("user_version", BigInteger),  # as in events
    _index_where_set("arrivals", "user_key", "user_version"),
    sqlite_with_rowid=False,
)

merges = Table(
    "merges",
    metadata,
    _key("user_id", _Id),  # it has no row in users
    Column("into_id", _Id, nullable=False, index=True),
    Column("merged_at", BigInteger, nullable=False),
    _flag("by_write_key", False),
    sqlite_with_rowid=False,
)

# Every attribute that an item or a user has ever had, with each kind of value that it has held.
attribute_names = Table(
    "attribute_names", metadata, *(_key(name, Text) for name in ("owner", "name", "kind"))
)

scenarios = Table(
    "scenarios", metadata, _key("name", _Id), Column("parameters", JSON, nullable=False)
)

# By user id, since a list may go to someone who has no row in users.
lists = Table(
    "lists",
    metadata,
    _key("list_id", _Id),
    Column("user_id", _Id, nullable=False),
    Column("served_at", BigInteger, nullable=False, index=True),
    *(Column(name, Text) for name in ("scenario", "experiment", "arm")),
    _flag("exported", False),
    _counter("first_place"),
    Column("fatigue", Double),
    Column("item_keys", LargeBinary, nullable=False),  # int32
    Index("ix_lists_user_id", "user_id", "served_at"),
)

# The report's rows for each day whose single lists have been deleted.
list_days = Table("list_days", metadata, _key("day"), Column("report", JSON, nullable=False))

experiments = Table(
    "experiments",
    metadata,
    _key("name", _Id),
    Column("plan", Text, nullable=False),  # JSON
    Column("started_at", BigInteger, nullable=False),
    Column("ended_at", BigInteger),  # at most one has none
    Column("setting", Text),  # the SYSTEM2_EXPERIMENT that started it, until that changes
    Column("result", JSON(none_as_null=True)),  # once it has ended
)

# The fatigue that has been learned, and reports that are slow to work out.
results = Table(
    "results",
    metadata,
    _key("name", Text),
    Column("value", Text, nullable=False),  # JSON
    *(Column(name, BigInteger, nullable=False) for name in ("computed_at", "took")),
)

sign_ins = Table(
    "sign_ins", metadata, _key("digest", Text), Column("expires_at", BigInteger, nullable=False)
)

# Hashes of erased users and rows, so that no retry or import can bring them back. See marks.py.
erasures = Table(
    "erasures",
    metadata,
    _key("user_mark"),
    _key("row_mark"),
    Column("erased_at", BigInteger),
    sqlite_with_rowid=False,
)

# One row for each background job: its lease, its requests and what it has published.
jobs = Table(
    "jobs",
    metadata,
    _key("name", Text),
    Column("token", Text),
    _counter("expires_at"),
    _counter("requested"),  # requests so far; each caller's count is their ticket
    _counter("answered"),  # the last ticket that a run has dealt with
    _counter("fulfilled"),  # the last ticket whose run succeeded
    _counter("generation"),  # the one being served; 0 for none
    Column("last_refit_at", BigInteger),
    Column("last_error", Text),
    _counter("failures"),  # runs in a row, since it last published
    _counter("failed_at"),
    Column("worker_seen_at", BigInteger),  # by the database's clock, as is the next
    Column("caught_up_at", BigInteger),  # when a worker last saw no backlog to speak of
)

# The settings that processes share: a JSON object for each of the kinds in settings.py.
settings = Table("settings", metadata, _key("kind", Text), Column("named", Text, nullable=False))

generations = Table(
    "generations",
    metadata,
    Column("id", _RowId, primary_key=True),
    Column("job", Text, nullable=False),
    Column("recipe", Text, nullable=False),  # JSON: the settings it was fitted under
    _counter("started_at"),
    _counter("published_at"),
    _counter("catalogue_version"),
    _counter("space"),
    _counter("log_rows"),  # events and arrivals that it was fitted on, but for impressions
    _counter("later_rows"),  # those refitted or erased since
    sqlite_autoincrement=True,
)

# What a generation holds: a file of arrays for each model and report, cut into parts.
artefacts = Table(
    "artefacts",
    metadata,
    _key("generation"),
    _key("name", Text),
    _key("part", Integer),
    Column("format", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

fits = Table(
    "fits",
    metadata,
    _key("user_key"),
    _key("generation"),
    Column("version", BigInteger, nullable=False),  # the user's version when the fit read them
    Column("fitted_at", BigInteger, nullable=False),
    Column("model", LargeBinary),  # see UserModel; null where there was nothing to fit
    sqlite_with_rowid=False,
)

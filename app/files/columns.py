"""Which columns each kind of file has."""

from typing import Literal

from app.data.items import ITEM_FIELDS, ValueKind

Type = ValueKind | Literal["number", "integer"]

COLUMNS: dict[str, dict[str, Type]] = {
    "events": {
        **{"user_id": "text", "item_id": "text", "timestamp": "time", "event_type": "text"},
        **{"weight": "number", "duration": "number", "event_id": "text", "rating": "number"},
    },
    "arrivals": {
        **{"user_id": "text", "timestamp": "time", "items": "texts", "weights": "numbers"},
        **{"ended_at": "time", "event_id": "text"},
    },
    "items": {
        "item_id": "text",
        **{field.name: field.kind for field in ITEM_FIELDS},
        "closes_catalogue": "flag",
    },
    "users": {
        "user_id": "text",
        "group_id": "text",
        "arm": "text",
        "assigned_at": "time",
        "experiment": "text",
        "attributes": "object",
        "filter": "text",
        "anonymous": "flag",
        "erased_at": "time",
    },
    "merges": {"user_id": "text", "into": "text", "merged_at": "time", "by_write_key": "flag"},
    "scenarios": {"name": "text", "parameters": "object"},
    "erasures": {"user_mark": "text", "row_mark": "text", "erased_at": "time"},
    "models": {
        **{"user_id": "text", "impulse": "numbers", "utility": "numbers", "base_rate": "number"},
        **{"impulse_decay": "number", "utility_decay": "number", "utility_error": "number"},
        **{"expected_visits_next_7_days": "number", "visits": "integer", "fitted_at": "time"},
    },
    "recommendations": {
        **{"user_id": "text", "rank": "integer", "item_id": "text", "score": "number"},
        **{"objective": "text", "source": "text", "arm": "text"},
    },
}
# A file needs its times, or importing it twice would store everything twice.
REQUIRED = {
    "events": ("user_id", "item_id", "timestamp"),
    "arrivals": ("user_id", "timestamp", "items"),
    "items": ("item_id",),
    "users": ("user_id",),
    "merges": ("user_id", "into"),
    "scenarios": ("name", "parameters"),
    "erasures": ("user_mark", "row_mark"),
}

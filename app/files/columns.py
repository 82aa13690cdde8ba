"""Which columns each kind of file has."""

from typing import Literal

from app.data.items import ITEM_FIELDS, ValueKind

Type = ValueKind | Literal["number", "integer"]

COLUMNS: dict[str, dict[str, Type]] = {
    "events": {
        **{"user_id": "text", "item_id": "text", "timestamp": "time", "event_type": "text"},
        **{"weight": "number", "duration": "number", "event_id": "text", "rating": "number"},
        "list_id": "text",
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
    "experiments": {
        **{"name": "text", "plan": "object", "started_at": "time", "ended_at": "time"},
        **{"setting": "text", "result": "object"},
    },
    "lists": {
        **{"list_id": "text", "user_id": "text", "served_at": "time", "scenario": "text"},
        **{
            "experiment": "text",
            "arm": "text",
            "exported": "flag",
            "offset": "integer",
            "fatigue": "number",
            "items": "texts",
        },
    },
    "list_days": {"day": "time", "report": "object"},
    "erasures": {"user_mark": "text", "row_mark": "text", "erased_at": "time"},
    "models": {
        **{"user_id": "text", "impulse": "numbers", "utility": "numbers", "base_rate": "number"},
        **{"impulse_decay": "number", "utility_decay": "number", "utility_error": "number"},
        **{"expected_visits_next_7_days": "number", "visits": "integer", "fitted_at": "time"},
        **{
            "return_chance_7_days": "number",
            "return_chance_28_days": "number",
            "forecast_from": "time",
        },
    },
    "recommendations": {
        **{"user_id": "text", "rank": "integer", "item_id": "text", "score": "number"},
        **{"objective": "text", "source": "text", "arm": "text", "list_id": "text"},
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
    "experiments": ("name", "plan", "started_at"),
    "lists": ("list_id", "served_at", "items"),
    "list_days": ("day", "report"),
    "erasures": ("user_mark", "row_mark"),
}

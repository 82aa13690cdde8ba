"""What makes two rows of one user the same row.

An identity is a 64-bit hash and part of the stored format: changing it would store retries twice.
Ids hold no control characters, so NUL separates the parts unambiguously.
"""

from collections.abc import Iterable
from hashlib import blake2b


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def of_event(event_id: str | None, time: int | None, item_id: str, event_type: str | None) -> int:
    if event_id:  # the lines of one order share theirs
        return _hash(f"{event_id}\0{item_id}")
    return _hash(f"{time}\0{item_id}\0{event_type or ''}")


def of_arrival(event_id: str | None, time: int | None, item_ids: Iterable[str]) -> int:
    return _hash(event_id or f"{time}\0" + "\0".join(sorted(set(item_ids))))


def of_name(name: str) -> int:
    return _hash(name)


def of_erased(user_id: str, table: str, identity: int) -> int:
    """What is kept of an erased row: enough to know it again, and nothing to read."""
    return _hash(f"{user_id}\0{table}\0{identity}")

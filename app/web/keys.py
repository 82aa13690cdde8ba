"""The secrets that open the service."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass


def is_one_of(sent: str, known: Sequence[str]) -> bool:
    return any(hmac.compare_digest(sent.encode(), one.encode()) for one in known)


@dataclass(frozen=True)
class Keys:
    api: Sequence[str] = ()
    write: Sequence[str] = ()  # these sit in public pages, and can only send events

    def is_api_key(self, sent: str) -> bool:
        return is_one_of(sent, self.api)

    def is_write_key(self, sent: str) -> bool:
        return is_one_of(sent, self.write)

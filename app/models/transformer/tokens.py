"""Events as the transformer reads them."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Self

import numpy as np

from app import times
from app.arrays import Bools, Floats, Ints
from app.data.openings import Openings
from app.data.recipe import SessionKind
from app.data.sessions import session_starts

# A longer session counts as this long, so a bounded history gives the same tokens as a whole one.
LONGEST_SESSION = 200
N_TOKEN_FEATURES = 4
NO_ITEM = -1


@dataclass(frozen=True)
class Tokens:
    """By user and then time. Nothing in a row depends on a later event, or on another user's."""

    users: Ints
    items: Ints
    previous_items: Ints  # the same user's, or NO_ITEM
    times: Ints
    waits: Ints  # since the user's previous event
    session_lengths: Ints  # of the user's current session, this event included
    is_first: Bools

    @classmethod
    def of(
        cls, openings: Openings, user_keys: Ints, labels: Ints, kind: SessionKind, gap: int
    ) -> Self:
        """`labels` has one for each opening."""
        places = openings.places
        waits = np.diff(openings.times, prepend=0) * (places > 0)
        if kind == "time":
            opens = np.flatnonzero((places == 0) | (waits > gap))
            starts = places[opens].repeat(np.diff(opens, append=len(places)))
        else:
            starts = np.zeros_like(places)
            for first, last in pairwise(openings.offsets.tolist()):
                starts[first:last] = session_starts(labels[first:last].tolist())
        return cls(
            users=user_keys[openings.users],
            items=openings.items,
            previous_items=np.where(places > 0, np.roll(openings.items, 1), NO_ITEM),
            times=openings.times,
            waits=waits,
            session_lengths=np.minimum(places - starts + 1, LONGEST_SESSION),
            is_first=openings.is_first,
        )

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def features(self) -> Floats:  # (tokens, N_TOKEN_FEATURES), each of about unit size
        waits = np.log1p(self.waits / times.MINUTE) / 5
        lengths = self.session_lengths
        columns = [waits, np.log(lengths) / 2, lengths == 1, self.is_first]
        return np.stack(columns, axis=-1, dtype=np.float32)

"""All that a model may learn from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from app.arrays import scattered
from app.data.catalogue import Catalogue
from app.data.influence import shared_part
from app.data.log import Log
from app.data.recipe import Recipe
from app.data.visits import Visits
from app.models.descriptions import Descriptions


@dataclass(frozen=True)
class Corpus:
    catalogue: Catalogue
    log: Log
    now: int
    recipe: Recipe = field(default_factory=Recipe)
    groups: dict[int, int] = field(default_factory=dict)  # by user key: a number for each group
    device: str | None = None  # as SYSTEM2_DEVICE names it
    # A sampled log leans towards the users who were active last. Those whose scattered key is a
    # multiple of this were taken whatever they did.
    typical_key_step: int = 1
    progress: Callable[[int, int], None] | None = None  # a long fit's steps so far, and at most

    def before(self, moment: int) -> "Corpus":
        """With the log as it stood then. The catalogue keeps no history, so it is today's."""
        return replace(self, log=self.log.before(moment), now=moment)

    @cached_property
    def shared_log(self) -> Log:
        """The part that models of all users learn from."""
        return shared_part(self.log)

    @property
    def typical_visits(self) -> Visits:
        visits = self.shared_log.visits
        if self.typical_key_step == 1:
            return visits
        return visits.take(np.flatnonzero(scattered(visits.user_keys) % self.typical_key_step == 0))

    @cached_property
    def items(self) -> Descriptions:
        """The items in use: those opened in the log, and those described that may yet be listed.

        Models keep rows for these alone, or they would grow with every item ever named.
        """
        catalogue = self.catalogue
        in_use = catalogue.is_described & ~catalogue.is_retired(self.now)
        in_use[self.shared_log.visits.items] = True
        return Descriptions.of(catalogue, np.flatnonzero(in_use))

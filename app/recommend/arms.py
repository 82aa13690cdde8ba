"""Experiments: their arms, and which user is in which."""

import re
from bisect import bisect_right
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from app.data.records import Id, Name
from app.recommend.parameters import Parameters, Scenario
from app.recommend.request import ListRequest, Objective

Measure = Literal["active_days", "visits_per_day", "back_within_7_days", "back_within_28_days"]
MEASURES: tuple[Measure, ...] = get_args(Measure)
MAX_ARMS = 20


class ArmParameters(Scenario):
    scenario: Id | None = None


Share = Annotated[float, Field(gt=0, le=1e6)]


class Experiment(Parameters):
    name: Id  # it salts the hash, so each experiment deals afresh
    arms: dict[Name, ArmParameters] = Field(min_length=2, max_length=MAX_ARMS)
    shares: dict[Name, Share] | None = Field(None, description="By arm. Even, if left out.")
    measure: Annotated[
        Measure, BeforeValidator(lambda m: "visits_per_day" if m == "visits" else m)
    ] = "active_days"
    scenario: Id | None = Field(None, description="Only requests under this one take part.")

    @model_validator(mode="after")
    def _a_share_for_each_arm(self) -> Self:
        if self.shares is not None and self.shares.keys() != self.arms.keys():
            raise ValueError("shares must name each arm, and nothing else")
        return self

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `utility,engagement`, or with names for the arms: `a=utility,b=utility`."""
        parts = re.sub(r"\s", "", text).split(",")
        arms = {part.partition("=")[0]: part.rpartition("=")[2] for part in parts}
        objectives = get_args(Objective)
        if (
            len(arms) != len(parts)
            or len(arms) < 2
            or "" in arms
            or {*arms.values()} - {*objectives}
        ):
            raise ValueError(
                "give two or more different arms, such as utility,engagement or a=utility,b=next; "
                f"the objectives are {', '.join(objectives)}"
            )
        layers = {name: {"objective": objective} for name, objective in arms.items()}
        return cls.model_validate({"name": ",".join(parts), "arms": layers})

    def plan(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    @cached_property
    def even_or_given_shares(self) -> dict[str, float]:
        """They add up to 1."""
        weights = self.shares or dict.fromkeys(self.arms, 1.0)
        return {name: weights[name] / sum(weights.values()) for name in self.arms}

    def arm_of(self, user_id: str) -> str:
        digest = int.from_bytes(blake2b(f"{self.name}\0{user_id}".encode(), digest_size=8).digest())
        if self.shares is None:
            return list(self.arms)[digest % len(self.arms)]
        edges = list(accumulate(self.even_or_given_shares.values()))[:-1]
        return list(self.arms)[bisect_right(edges, digest / 2**64)]


def takes_part(experiment: Experiment | None, request: ListRequest, names_objective: bool) -> bool:
    """A request whose objective is fixed stands outside, unless its scenario is what is tested."""
    if names_objective or request.similar_to:
        return False
    if experiment and experiment.scenario:
        return request.scenario == experiment.scenario
    return request.objective is None


def arm_of(
    experiment: Experiment | None, user_id: str, stored_arm: str | None, dealt_by: str | None
) -> tuple[str | None, str | None]:
    """With the experiment that has dealt it. An arm that a caller chose has none, and stands."""
    if stored_arm and dealt_by in (None, experiment and experiment.name):
        return stored_arm, dealt_by
    return (experiment.arm_of(user_id), experiment.name) if experiment else (None, None)

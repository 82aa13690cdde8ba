"""What decides a list where its request does not: the user's arm, and the settings."""

import re
from dataclasses import dataclass
from hashlib import blake2b
from typing import Annotated, cast, get_args

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from app.data.users import UserState
from app.models.trade_off.model import USUAL_BUDGET
from app.recommend.request import ListRequest, Objective


@dataclass(frozen=True)
class Experiment:
    name: str  # the setting as written; it salts the hash, so each experiment deals afresh
    arms: dict[str, Objective]

    @staticmethod
    def parse(text: str) -> "Experiment":
        """From `utility,engagement`, or with names for the arms: `a=utility,b=utility`."""
        parts = re.sub(r"\s", "", text).split(",")
        arms = {part.partition("=")[0]: part.rpartition("=")[2] for part in parts}
        objectives = get_args(Objective)
        if (
            len(arms) != len(parts)
            or len(arms) < 2
            or "" in arms
            or not {*arms.values()} <= {*objectives}
        ):
            raise ValueError(
                "give two or more different arms, such as utility,engagement or a=utility,b=next; "
                f"the objectives are {', '.join(objectives)}"
            )
        return Experiment(",".join(parts), cast(dict[str, Objective], arms))

    def arm_of(self, user_id: str) -> str:
        digest = blake2b(f"{self.name}\0{user_id}".encode(), digest_size=8).digest()
        return list(self.arms)[int.from_bytes(digest) % len(self.arms)]


ExperimentSetting = Annotated[
    Experiment | None,
    PlainValidator(lambda text: Experiment.parse(text) if text else None),
    PlainSerializer(lambda experiment: experiment and experiment.name),
]


@dataclass(frozen=True)
class Choice:
    objective: Objective
    exclude_seen: bool
    arm: str | None
    is_new_arm: bool  # the experiment has just dealt it, so it is not stored yet


class ListDefaults(BaseModel):
    """docs/settings.md describes each field."""

    model_config = ConfigDict(frozen=True)

    objective: Objective = "balanced"
    experiment: ExperimentSetting = None
    hit_budget: float = Field(default=USUAL_BUDGET, ge=0, le=1)
    utility_weight: float | None = Field(default=None, ge=0, le=1e6)
    exclude_seen: bool = False

    def choose(self, request: ListRequest, user: UserState) -> Choice:
        """A request that names an objective stands outside any experiment."""
        is_outside = request.objective or request.similar_to
        arm, is_new_arm = (None, False) if is_outside else self._arm_of(user)
        of_arm = self.experiment.arms.get(arm) if self.experiment and arm else None
        usually_excludes = self.exclude_seen and request.candidates is None
        return Choice(
            objective=request.objective or of_arm or self.objective,
            exclude_seen=usually_excludes if request.exclude_seen is None else request.exclude_seen,
            arm=arm,
            is_new_arm=is_new_arm,
        )

    def _arm_of(self, user: UserState) -> tuple[str | None, bool]:
        """An arm that a caller chose stands, and so does one that this experiment dealt."""
        running = self.experiment.name if self.experiment else None
        if user.arm and user.experiment in (None, running):
            return user.arm, False
        if self.experiment is None:
            return None, False
        return self.experiment.arm_of(user.user_id), True

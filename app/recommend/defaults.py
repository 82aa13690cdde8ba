"""What decides a list where its request does not: the settings."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from app.models.trade_off.model import USUAL_BUDGET
from app.recommend.arms import Experiment
from app.recommend.request import ListRequest, Objective

ExperimentSetting = Annotated[
    Experiment | None,
    PlainValidator(lambda text: Experiment.parse(text) if text else None),
    PlainSerializer(lambda experiment: experiment and experiment.name),
]


@dataclass(frozen=True)
class Choice:
    objective: Objective
    exclude_seen: bool


class ListDefaults(BaseModel):
    """docs/settings.md describes each field."""

    model_config = ConfigDict(frozen=True)

    objective: Objective = "balanced"
    experiment: ExperimentSetting = None
    hit_budget: float = Field(default=USUAL_BUDGET, ge=0, le=1)
    utility_weight: float | None = Field(default=None, ge=0, le=1e6)
    exclude_seen: bool = False

    def choose(self, request: ListRequest) -> Choice:
        usually_excludes = self.exclude_seen and request.candidates is None
        return Choice(
            objective=request.objective or self.objective,
            exclude_seen=usually_excludes if request.exclude_seen is None else request.exclude_seen,
        )

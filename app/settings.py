"""Settings, read from SYSTEM2_* environment variables."""

from typing import Annotated, Literal

from pydantic import Field, Json, PlainValidator, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app import times
from app.analysis.experiments import Experiment
from app.data.events import VisitRules
from app.data.records import Weight
from app.errors import OperatorError
from app.recommend.objectives import Objective


def _experiment(text: str | None) -> Experiment | None:
    return Experiment.parse(text) if text else None


class Settings(BaseSettings):
    """docs/settings.md describes each field."""

    model_config = SettingsConfigDict(env_prefix="SYSTEM2_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr = SecretStr("sqlite:///system2.db")
    api_key: SecretStr | None = None
    estimator: Literal["pooled", "paper"] = "pooled"
    device: str | None = Field(None, pattern=r"^(cpu|cuda(:\d+)?)$")
    visit_gap_minutes: float = Field(30, ge=0, le=525_600)
    event_weights: Annotated[Json[dict[str, Weight]] | None, NoDecode] = None
    objective: Objective | None = None
    sessions: Literal["content", "time"] = "content"
    experiment: Annotated[Experiment | None, NoDecode, PlainValidator(_experiment)] = None
    utility_weight: float = Field(1.0, ge=0, le=1e6)
    exclude_seen: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def api_keys(self) -> list[str]:
        keys = self.api_key.get_secret_value().split(",") if self.api_key else []
        return [key.strip() for key in keys if key.strip()]

    @property
    def visit_rules(self) -> VisitRules:
        weights = {"impression": 0.0} | (self.event_weights or {})
        return VisitRules(round(self.visit_gap_minutes * times.MINUTE), weights)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        # Pydantic's own text repeats the value, which may be a secret.
        problems = (f"SYSTEM2_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise OperatorError("; ".join(problems)) from None

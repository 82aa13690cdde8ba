"""Settings, read from SYSTEM2_* environment variables, and those that the database keeps."""

import logging
from typing import Any, Literal

from pydantic import BaseModel, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import Connection

from app.data.recipe import Recipe
from app.errors import OperatorError
from app.recommend.defaults import ListDefaults
from app.store.database import Database
from app.store.results import running_experiment
from app.store.settings import store_values, stored_values

logger = logging.getLogger(__name__)


class Settings(BaseSettings, Recipe, ListDefaults):
    """docs/settings.md describes each field.

    Those of the recipe and the list defaults are here only to be named: use the methods for them.
    """

    model_config = SettingsConfigDict(
        env_prefix="SYSTEM2_", env_ignore_empty=True, enable_decoding=False, frozen=True
    )

    database_url: SecretStr = SecretStr("sqlite:///system2.db")
    api_key: SecretStr | None = None
    write_key: SecretStr | None = None
    device: str | None = Field(default=None, pattern=r"^(cpu|cuda(:\d+)?)$")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def api_keys(self) -> list[str]:
        return _split_keys(self.api_key)

    @property
    def write_keys(self) -> list[str]:
        return _split_keys(self.write_key)

    def check_keys(self) -> None:
        if self.write_keys and not self.api_keys:
            raise OperatorError(
                "SYSTEM2_WRITE_KEY needs SYSTEM2_API_KEY, or every route would be open"
            )
        if set(self.write_keys) & set(self.api_keys):
            raise OperatorError(
                "SYSTEM2_WRITE_KEY is public, so it must differ from SYSTEM2_API_KEY"
            )

    def _named(self, kind: type[BaseModel]) -> dict[str, Any]:
        return self.model_dump(include=set(kind.model_fields), exclude_unset=True)

    def recipe(self, connection: Connection) -> Recipe:
        """The stored one, but for the values named here."""
        return Recipe.model_validate(stored_values(connection, "recipe") | self._named(Recipe))

    def store_recipe(self, database: Database) -> None:
        """Every process then follows the values named here. The others stay as they are."""
        named = self._named(Recipe)
        with database.read() as connection:
            before = stored_values(connection, "recipe")
        if before | named == before:
            return
        with database.write() as connection:
            stored = stored_values(connection, "recipe", for_update=True)
            store_values(connection, "recipe", stored | named)
        for name, value in named.items():
            if before.get(name, value) != value:
                logger.warning(
                    "SYSTEM2_%s was %s, and is now %s", name.upper(), before[name], value
                )

    def list_defaults(self) -> ListDefaults:
        """For an API, which goes by its own settings alone."""
        return ListDefaults.model_validate(self._named(ListDefaults))

    def store_list_defaults(self, database: Database) -> None:
        named = self._named(ListDefaults)
        with database.read() as connection:
            if stored_values(connection, "lists") == named:
                return
        with database.write() as connection:
            store_values(connection, "lists", named)

    def served_list_defaults(self, connection: Connection) -> ListDefaults:
        """Those of the API that started last, but for the values named here."""
        served = stored_values(connection, "lists")
        return ListDefaults.model_validate(served | self._named(ListDefaults))

    def check_experiment(self, connection: Connection) -> None:
        """Dealing users into another would overwrite their arms in the service's."""
        row = running_experiment(connection)
        running = row and (row.setting or row.name)
        if running and self.experiment and self.experiment.name != running:
            raise OperatorError(
                f"SYSTEM2_EXPERIMENT is {self.experiment.name}, but the service runs {running}: "
                "unset it here, or start the service with it first"
            )


def _split_keys(secret: SecretStr | None) -> list[str]:
    keys = secret.get_secret_value().split(",") if secret else []
    return [key.strip() for key in keys if key.strip()]


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        # Pydantic's own text repeats the value, which may be a secret.
        problems = (f"SYSTEM2_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise OperatorError("; ".join(problems)) from None

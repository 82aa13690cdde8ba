"""The catalogue and the served models at one moment, brought up to date by reading what changed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import Connection, ScalarSelect, select

from app.data.catalogue import COLUMNS, Catalogue
from app.data.openings import FirstOpenings
from app.data.recipe import Recipe
from app.data.served import USUAL_FATIGUE
from app.data.vectors import SuppliedVectors, Vectors
from app.models.interface import Model, Models
from app.models.registry import GENERATION
from app.models.transformer.model import Transformer
from app.recommend.arms import Experiment
from app.recommend.published import Published
from app.store.database import AnyRow
from app.store.generations import generation_facts, load_artefact
from app.store.items import items_since, vectors_of_replaced_space, vectors_since
from app.store.tables import catalogue, experiments, jobs, results, settings


class Versions(NamedTuple):
    """A snapshot is up to date while these stay the same."""

    catalogue: int = 0
    curated: bool = False
    space: int = 0
    generation: int = 0
    training: int = 0
    recipe: str = "{}"
    experiment: str | None = None
    fatigue: str | None = None

    def is_behind(self, other: "Versions") -> bool:
        return (
            self.catalogue < other.catalogue
            or self.generation < other.generation
            or self.training < other.training
        )


def _served(job: str) -> ScalarSelect[Any]:
    return select(jobs.c.generation).where(jobs.c.name == job).scalar_subquery()


_RECIPE = select(settings.c.named).where(settings.c.kind == "recipe").scalar_subquery()
_EXPERIMENT = select(experiments.c.plan).where(experiments.c.ended_at.is_(None)).scalar_subquery()
_FATIGUE = select(results.c.value).where(results.c.name == "fatigue").scalar_subquery()
_VERSIONS = select(
    *catalogue.c["version", "curated", "space"],
    _served("returns"),
    _served("next"),
    _RECIPE,
    _EXPERIMENT,
    _FATIGUE,
)


def read_versions(connection: Connection) -> Versions:
    return Versions._make(connection.execute(_VERSIONS).one())


@dataclass(frozen=True)
class Snapshot:
    versions: Versions = field(default_factory=Versions)
    catalogue: Catalogue = field(default_factory=Catalogue)
    generation: AnyRow | None = None  # its row
    generation_models: tuple[Model | None, ...] = ()
    transformer: Transformer | None = None

    @cached_property
    def models(self) -> Models:
        return Models(*self.generation_models, self.transformer)

    @cached_property
    def published(self) -> Published:
        return Published(self.catalogue, self.models, fatigue=self.fatigue)

    @cached_property
    def recipe(self) -> Recipe:
        """As stored now. The generation may have been fitted under an earlier one."""
        return Recipe.model_validate_json(self.versions.recipe)

    @cached_property
    def experiment(self) -> Experiment | None:
        """The one that is running."""
        return Experiment.model_validate_json(plan) if (plan := self.versions.experiment) else None

    @property
    def fatigue(self) -> float:
        return float(self.versions.fatigue or USUAL_FATIGUE)

    @property
    def space(self) -> int:
        """That of the vectors in use. It is the generation's until the next one is served."""
        return self.generation.space if self.generation else self.versions.space


def refreshed(old: Snapshot, connection: Connection, versions: Versions | None = None) -> Snapshot:
    """`old` itself if nothing has changed."""
    versions = versions or read_versions(connection)
    if versions == old.versions:
        return old
    new, catalogue = replace(old, versions=versions), old.catalogue
    if versions.training != old.versions.training:
        new = replace(new, transformer=load_artefact(connection, versions.training, Transformer))
    if versions.catalogue != old.versions.catalogue:
        catalogue = catalogue.with_items(items_since(connection, old.versions.catalogue, COLUMNS))
    if versions.generation != old.versions.generation:
        new = replace(
            new,
            generation=generation_facts(connection, versions.generation),
            generation_models=tuple(
                load_artefact(connection, versions.generation, kind) for kind in GENERATION
            ),
        )
        first_openings = load_artefact(connection, versions.generation, FirstOpenings)
        catalogue = replace(catalogue, first_openings=first_openings)

    supplied = catalogue.vectors.supplied if new.space == old.space else SuppliedVectors()
    if new.space == versions.space:
        since = old.versions.catalogue if new.space == old.space else 0
        supplied = supplied.updated(vectors_since(connection, since), len(catalogue))
    elif new.space != old.space:
        supplied = supplied.updated(
            vectors_of_replaced_space(connection, new.space), len(catalogue)
        )
    catalogue = replace(catalogue, curated=versions.curated, vectors=Vectors(supplied))
    return replace(new, catalogue=new.models.attach(catalogue))


def read_catalogue(connection: Connection) -> Catalogue:
    """As it stands, with no regard to what is being served."""
    versions = read_versions(connection)._replace(generation=0, training=0)
    return refreshed(Snapshot(), connection, versions).catalogue

"""What every model offers, and the set of models that work together."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self, TypeVar

from app.arrays import Floats
from app.data.artefacts import Artefact
from app.data.catalogue import Catalogue
from app.data.users import UserState
from app.models.corpus import Corpus

LIST_LENGTH = 10  # the places in which hits count, wherever models are judged


class Model(Artefact, ABC):
    """A frozen dataclass of arrays, which is all that storing it takes."""

    NEEDS: ClassVar[tuple[type["Model"], ...]] = ()  # without these it can neither fit nor score

    @classmethod
    @abstractmethod
    def fit(cls, corpus: Corpus, models: "Models") -> Self:
        """`models` holds those that it needs, and any earlier fit of its own kind."""

    @abstractmethod
    def scores(self, user: UserState, catalogue: Catalogue, models: "Models") -> Floats | None:
        """A new array with a finite score for each item key, or None if it has nothing to go on.

        The catalogue and the user's history may hold items that came after the fit.
        """

    def attach(self, catalogue: Catalogue) -> Catalogue:
        """The catalogue, with whatever the model has learned that others read from it."""
        return catalogue


M = TypeVar("M", bound=Model)


class Models:
    """At most one model of each kind. One is left out if any that it needs is."""

    def __init__(self, *models: Model | None) -> None:
        given = {type(model): model for model in models if model is not None}
        self._by_kind = {
            kind: model for kind, model in given.items() if given.keys() >= set(kind.NEEDS)
        }

    def __iter__(self) -> Iterator[Model]:
        return iter(self._by_kind.values())

    def __getitem__(self, kind: type[M]) -> M:
        model = self._by_kind[kind]
        assert isinstance(model, kind)
        return model

    def get(self, kind: type[M]) -> M | None:
        return self[kind] if kind in self._by_kind else None

    def plus(self, *models: Model | None) -> "Models":
        """These take the place of any of their kind."""
        return Models(*self, *models)

    def attach(self, catalogue: Catalogue) -> Catalogue:
        for model in self:
            catalogue = model.attach(catalogue)
        return catalogue

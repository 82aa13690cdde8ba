"""The catalogue and the generation at one moment, brought up to date by reading what changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from app.arrays import Floats
from app.data.catalogue import NEVER, UNSET, Catalogue
from app.data.records import VECTOR_TYPE
from app.generation import Estimator, Generation, from_arrays
from app.models.transformer.model import Trained
from app.serving.group import GroupModel
from app.store.database import AnyRow
from app.store.generations import generation_arrays, generation_facts
from app.store.items import catalogue_state, items_since
from app.store.jobs import served_generations

_COLUMNS = (
    "item_id",
    "posted",
    "available",
    "deleted",
    "created_at",
    "published_at",
    "expires_at",
    "categories",
    "has_vector",
)


@dataclass(frozen=True)
class Snapshot:
    catalogue: Catalogue = field(default_factory=Catalogue)
    catalogue_version: int = 0
    generation: Generation | None = None
    generation_id: int = 0
    published_at: int | None = None
    space: int = 0
    trained_id: int = 0
    group_model: GroupModel | None = None

    @property
    def stamp(self) -> tuple[int, int, int]:
        return self.catalogue_version, self.generation_id, self.trained_id

    @property
    def transformer(self) -> GroupModel | None:
        """The trained one, if it was good enough to serve."""
        model = self.group_model
        return model if model and model.trained.verdict.beats_quick else None

    @property
    def estimator(self) -> Estimator | None:
        return None if self.generation is None else self.generation.estimator


def refreshed(old: Snapshot, connection: Connection) -> Snapshot:
    """`old` itself if nothing has changed."""
    state, served = catalogue_state(connection), served_generations(connection)
    if served["next"] != old.trained_id:
        trained = from_arrays(Trained, generation_arrays(connection, served["next"]))
        old = replace(old, trained_id=served["next"], group_model=GroupModel(trained))
    generation_id = served["returns"]
    if (state.version, generation_id) == (old.catalogue_version, old.generation_id):
        return old
    changed = items_since(connection, old.catalogue_version, *_COLUMNS)
    catalogue = replace(_with_items(old.catalogue, changed), curated=state.curated)

    generation = old.generation
    published_at = old.published_at
    vectors_version = old.catalogue_version
    if generation_id != old.generation_id and (
        facts := generation_facts(connection, generation_id)
    ):
        generation = from_arrays(Generation, generation_arrays(connection, generation_id))
        published_at, vectors_version = facts.published_at, facts.catalogue_version
        # An imported item is as old as its first event, however lately the service heard of it.
        first_event_at = _grown(generation.first_event_at, len(catalogue), NEVER)
        created_at = np.minimum(catalogue.created_at, first_event_at)
        catalogue = replace(catalogue, vectors=generation.item_vectors, created_at=created_at)

    # Vectors supplied since the generation are used at once, unless they belong to another space.
    supplied: Sequence[AnyRow] = []
    vectors = catalogue.vectors
    if generation is None or generation.space == state.space:
        if generation is None and state.space != old.space:
            vectors, vectors_version = np.zeros((0, state.dimensions), np.float32), 0
        supplied = items_since(connection, vectors_version, "vector")
    catalogue = replace(catalogue, vectors=_with_vectors(vectors, len(catalogue), supplied))
    returns = generation, generation_id, published_at
    return Snapshot(
        catalogue, state.version, *returns, state.space, old.trained_id, old.group_model
    )


def _grown(array: NDArray[Any], length: int, fill: int = 0) -> NDArray[Any]:
    """A longer copy. Requests in flight still read the original."""
    filler = np.full((length - len(array), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, filler])


def _with_vectors(vectors: Floats, n_items: int, rows: Sequence[AnyRow]) -> Floats:
    size = vectors.shape[1] * VECTOR_TYPE.itemsize
    changed = [
        (key, vector)
        for key, vector in rows
        if vector
        and len(vector) == size
        and (key >= len(vectors) or vectors[key].tobytes() != vector)
    ]
    if changed or len(vectors) < n_items:
        vectors = _grown(vectors, n_items)
    for key, vector in changed:
        vectors[key] = np.frombuffer(vector, VECTOR_TYPE)
    return vectors


def _with_items(old: Catalogue, rows: Sequence[AnyRow]) -> Catalogue:
    if not rows:
        return old
    keys, item_ids, posted, available, deleted, created_at, *rest = zip(*rows, strict=True)
    published_at, expires_at, categories, has_vector = rest
    added = {item_id: key for key, item_id in zip(keys, item_ids, strict=True) if key >= len(old)}
    ids, id_ranks, changed = old.ids + list(added), old.id_ranks, np.array(keys)
    if added:
        # Starting from the old order makes the sort close to linear.
        order = sorted([*np.argsort(id_ranks).tolist(), *added.values()], key=ids.__getitem__)
        id_ranks = np.argsort(order)

    def updated(array: NDArray[Any], values: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
        array = _grown(array, len(ids))
        array[changed] = values
        return array

    codes = dict(old.category_codes)
    labels = [
        (key, codes.setdefault(category, len(codes)))
        for key, own in zip(keys, categories, strict=True)
        for category in own or ()
    ]
    other_labels = old.labels[~np.isin(old.labels[:, 0], changed)]
    return replace(
        old,
        ids=ids,
        keys=old.keys | added if added else old.keys,
        id_ranks=id_ranks,
        posted=updated(old.posted, posted),
        supplied=updated(old.supplied, has_vector),
        deleted=updated(old.deleted, deleted),
        offered=updated(old.offered, np.array(available) & ~np.array(deleted)),
        created_at=np.append(old.created_at, np.array(created_at)[changed >= len(old)]),
        published_at=updated(old.published_at, [UNSET if t is None else t for t in published_at]),
        expires_at=updated(old.expires_at, [NEVER if t is None else t for t in expires_at]),
        category_codes=codes,
        labels=np.concatenate([other_labels, np.array(labels, np.int64).reshape(-1, 2)]),
    )

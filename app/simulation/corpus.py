"""A synthetic world's traffic as the models would get it, with no database in between."""

from dataclasses import replace

from app.data.catalogue import COLUMNS, Catalogue
from app.data.log import Log
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.corpus import Corpus
from app.simulation.worlds import World


def corpus_of(world: World, visits: Visits) -> Corpus:
    n_items = len(world.item_vectors)
    rows: dict[str, list[object]] = {name: [None] * n_items for name in COLUMNS}
    rows["key"], rows["item_id"] = list(range(n_items)), [f"{key:07}" for key in range(n_items)]
    rows["posted"] = rows["available"] = [True] * n_items
    return Corpus(
        catalogue=replace(Catalogue().with_items(rows), vectors=Vectors.of(world.item_vectors)),
        log=Log(visits),
        now=visits.newest,
        groups={} if world.groups is None else dict(enumerate(world.groups.tolist())),
        device="cpu",
    )

"""The default list on real logs, through the pipeline that serves it, against the plain rivals."""

from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.analysis.evaluation.fitting import Fitted
from app.analysis.evaluation.lists import new_items
from app.arrays import Ints
from app.data.splits import since, split_time
from app.models.corpus import Corpus
from app.models.interface import Models
from app.models.item_vectors.model import ItemVectors
from app.models.returns.model import ReturnsModel
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from benchmarks.logs import load_log, log_folders
from benchmarks.plain_lists import plain_lists
from benchmarks.table import header, row

TRAINING_SHARE, MOST_USERS, USERS_FOR_VARIETY = 0.8, 7_000, 1_000


@dataclass(frozen=True)
class Task:
    """The users with three items before the split and a new one after it."""

    whole: Corpus
    earlier: Corpus
    user_keys: Ints
    wanted: list[set[int]]

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        moment = split_time(corpus.log.visits, TRAINING_SHARE)
        earlier = corpus.before(moment)
        cases = list(new_items(earlier.log.visits, since(corpus.log.visits, moment)))
        cases = cases[:: 1 + len(cases) // MOST_USERS]
        keys, wanted = np.array([key for key, _ in cases]), [items for _, items in cases]
        return cls(corpus, earlier, keys, wanted)

    def lists(self, fitted: Fitted) -> list[set[int]]:
        published, request = fitted.published, ListRequest(exclude_seen=True)
        made = make_lists(
            published, fitted.users(self.user_keys), request, ListDefaults(), self.earlier.now
        )
        ids = ([item["item_id"] for item in one.items] for one in made)
        return [set(published.catalogue.keys_of(listed).tolist()) for listed in ids]

    def hits(self, lists: list[set[int]]) -> float:
        return float(np.mean([bool(a & b) for a, b in zip(lists, self.wanted, strict=True)]))

    def hits_with(self, **changes: object) -> float:
        """Of the default list, when the earlier corpus is changed so."""
        return self.hits(self.lists(Fitted.of(replace(self.earlier, **changes))))  # type: ignore[arg-type]


def variety(lists: list[set[int]]) -> int:
    return len(set().union(*lists[:USERS_FOR_VARIETY]))


def run(options: Namespace) -> None:
    header(
        "log", "users", "default", "best rival", "ratio", "different items", "the rival's", "basis"
    )
    ratios = []
    for folder in log_folders(options.data):
        task = Task.of(load_log(folder))
        if not task.wanted:  # a log of one item
            continue
        fitted = Fitted.of(task.earlier, with_transformer=True)
        ours = task.lists(fitted)
        rivals = plain_lists(task.earlier.log.visits, task.user_keys, len(task.whole.catalogue))
        best = max(rivals, key=lambda name: task.hits(rivals[name]))
        ratios.append(task.hits(ours) / task.hits(rivals[best]))
        whole = ReturnsModel.fit(task.whole, Models(ItemVectors.fit(task.whole, Models())))
        row(
            folder.name,
            f"{len(ours):,}",
            f"{task.hits(ours):.3f}",
            f"{task.hits(rivals[best]):.3f}, {best}",
            f"{ratios[-1]:.3f}×",
            variety(ours),
            variety(rivals[best]),
            whole.basis,
        )
    print(f"\nGeometric mean: {np.exp(np.log(ratios).mean()):.3f}×")

"""The literature's test of `next`: each user's last item, among all that they have not opened."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from app.analysis.evaluation.fitting import Fitted
from app.data.log import Log
from app.data.splits import keep
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from benchmarks.logs import load_log, log_folders
from benchmarks.table import header, row

REQUEST = ListRequest(objective="next", exclude_seen=True)


def run(options: Namespace) -> None:
    header("log", "users", "HR@10", "answered by")
    for folder in log_folders(options.data):
        corpus = load_log(folder, in_file_order=True)
        visits = corpus.log.visits
        lasts, is_earlier = visits.event_offsets[1:] - 1, np.ones(len(visits.items), bool)
        is_earlier[lasts] = False
        has_earlier = is_earlier[visits.item_offsets[:-1]]
        earlier = replace(corpus, log=Log(keep(visits, has_earlier, is_earlier)))
        fitted = Fitted.of(earlier, with_transformer=True)
        made = make_lists(
            fitted.published, fitted.users(visits.user_keys), REQUEST, ListDefaults(), corpus.now
        )
        hits = [
            corpus.catalogue.ids[last] in (item["item_id"] for item in one.items)
            for last, one in zip(visits.items[lasts].tolist(), made, strict=True)
        ]
        row(folder.name, f"{len(hits):,}", f"{np.mean(hits):.4f}", made[0].next_model)

"""The literature's test of `next`: each user's last item, among all that they have not opened."""

from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.analysis.evaluation.fitting import Fitted
from app.data.log import Log
from app.data.openings import Openings
from app.data.splits import keep
from app.models.corpus import Corpus
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from benchmarks.logs import event_rows, load_log, log_folders
from benchmarks.table import header, row

REQUEST = ListRequest(objective="next", exclude_seen=True)


def in_file_order(events: list[dict[str, Any]], keeps_dates: bool) -> list[dict[str, Any]]:
    """Without dates, as in the literature, every user's events are hourly and end together."""
    totals, end = Counter(event["user_id"] for event in events), events[-1]["timestamp"]
    turns: Counter[str] = Counter()
    timed = []
    for event in events:
        turns[user := event["user_id"]] += 1
        moment = event["timestamp"] + turns[user] / 1_000
        hourly = end - 3_600 * (totals[user] - turns[user])
        timed.append(event | {"timestamp": moment if keeps_dates else hourly})
    return timed


def hit_rate(corpus: Corpus) -> str:
    visits = corpus.log.visits
    lasts, is_earlier = visits.event_offsets[1:] - 1, np.ones(len(visits.items), bool)
    is_earlier[lasts] = False
    earlier = keep(visits, is_earlier[visits.item_offsets[:-1]], is_earlier)
    fitted = Fitted.of(replace(corpus, log=Log(earlier)), with_transformer=True)
    made = make_lists(
        fitted.published, fitted.users(visits.user_keys), REQUEST, ListDefaults(), corpus.now
    )
    hits = [
        corpus.catalogue.ids[last] in (item["item_id"] for item in one.items)
        for last, one in zip(visits.items[lasts].tolist(), made, strict=True)
    ]
    return f"{np.mean(hits):.4f}, {made[0].next_model}"


def sasrec(corpus: Corpus, stem: Path) -> str:
    """Write the split for peers.py, and give its result if that is there."""
    openings = Openings.of(corpus.log.visits)
    lasts, times = openings.offsets[1:] - 1, np.zeros(len(openings), int)
    times[lasts] = 1
    np.savez(
        f"{stem}.split.npz",
        users=openings.users,
        items=openings.items,
        times=times,
        moment=1,
        targets=lasts,
    )
    if not Path(f"{stem}.npz").exists():
        return ""
    with np.load(f"{stem}.npz") as results:
        is_hit = results["sasrec_unseen"][:, :10] == openings.items[lasts, None]
    return f"{is_hit.any(axis=1).mean():.4f}"


def run(options: Namespace) -> None:
    header("HR@10", "with dates", "in order alone", "SASRec")
    for folder in log_folders(options.data):
        events = event_rows(folder)
        dated, ordered = (load_log(folder, in_file_order(events, flag)) for flag in (True, False))
        peer = sasrec(ordered, options.peers / f"{folder.name}-last") if options.peers else ""
        row(folder.name, hit_rate(dated), hit_rate(ordered), peer)

"""The return-time model and the lists, on held-out parts of real logs."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from app import times
from app.analysis.evaluation.fitting import Fitted
from app.analysis.evaluation.lists import unseen_hits
from app.analysis.evaluation.returns import held_out_returns
from app.data.splits import keep, split_time
from app.data.vectors import Vectors
from app.data.visits import join
from app.models.corpus import Corpus
from app.models.device import choose_device
from app.models.interface import Models
from app.models.item_vectors.model import ItemVectors
from app.models.returns.model import ReturnsModel
from app.recommend.defaults import ListDefaults
from benchmarks.logs import load_log, log_folders
from benchmarks.table import header, row

CPU = choose_device("cpu")


def place_items(corpus: Corpus) -> tuple[Models, Vectors]:
    models = Models(ItemVectors.fit(corpus, Models()))
    return models, models.attach(corpus.catalogue).vectors


def return_times(name: str, corpus: Corpus) -> None:
    visits, gap = corpus.log.visits, corpus.recipe.visit_rules.gap
    moment = int(np.quantile(visits.starts, 0.75))
    models, vectors = place_items(corpus.before(moment))
    if result := held_out_returns(visits, moment, vectors, gap, CPU):
        nats = {
            model: by_user.sum() / result.visits.sum()
            for model, by_user in result.log_likelihoods.items()
        }
        rivals = ("paper", "Poisson on the clock", "pooled without content")
        whole = ReturnsModel.fit(corpus, models)
        found = f"{whole.basis}, p = {whole.p_value:.2g}"
        row(name, *(f"{nats['pooled'] - nats[rival]:+.3f}" for rival in rivals), found)


def lists(name: str, corpus: Corpus) -> None:
    """With the quick model for `next`. The default list has a part of its own."""
    visits = corpus.log.visits
    fitted = Fitted.of(corpus.before(split_time(visits, 0.8)))
    results = unseen_hits(fitted, visits, ("utility", "next"), ListDefaults())
    row(name, *(f"{result.hits.mean():.3f}" for result in results.values()))


def live_event(name: str, corpus: Corpus) -> None:
    visits = corpus.log.visits
    last = visits.take(np.array([len(visits) - 1]))
    first = keep(last, np.arange(len(last.starts)) == 0, np.arange(len(last.items)) == 0)
    now = np.array([times.now()])
    live = replace(first, user_keys=first.user_keys + 1, starts=now, ends=now, item_times=now)
    with_live = replace(corpus, log=replace(corpus.log, visits=join([visits, live])))
    models, vectors = place_items(corpus)
    alone, followed = (
        ReturnsModel.fit(log, models).fit_users(visits, vectors, "cpu")
        for log in (corpus, with_live)
    )
    changes = (
        np.abs(getattr(followed, field) / getattr(alone, field) - 1).mean()
        for field in ("base_rate", "decays")
    )
    row(name, *(f"{change:.1%}" for change in changes))


def run(options: Namespace) -> None:
    logs = [(folder.name, load_log(folder)) for folder in log_folders(options.data)]
    tables = {
        return_times: (
            "nats a visit over paper",
            "over Poisson",
            "from content",
            "whole log's basis",
        ),
        lists: ("popular", "trending", "utility", "next"),
        live_event: ("one event today moves base rates by", "decays by"),
    }
    for measure, columns in tables.items():
        header("log", *columns)
        for log in logs:
            measure(*log)
        print()

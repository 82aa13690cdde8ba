"""The return-time model and the lists, on held-out parts of real logs."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from app import times
from app.analysis.evaluation.lists import baselines, unseen_hits
from app.analysis.evaluation.objectives import fit_objectives
from app.analysis.evaluation.returns import held_out_returns
from app.data.splits import before, split_time
from app.data.visits import Visits, join
from app.models.descriptions import Descriptions, place_items
from app.models.device import choose_device
from app.models.returns.estimators import UserFitter, learn_estimator
from app.settings import Settings
from benchmarks.logs import load_log, log_folders
from benchmarks.table import header, row

SETTINGS, CPU = Settings(), choose_device("cpu")
GAP = SETTINGS.visit_rules.gap


def return_times(name: str, items: Descriptions, visits: Visits) -> None:
    moment = int(np.quantile(visits.starts, 0.75))
    vectors = place_items(items, before(visits, moment), None)
    if result := held_out_returns(visits, moment, vectors, GAP, CPU):
        nats = {key: own.sum() / result.visits.sum() for key, own in result.log_likelihoods.items()}
        rivals = ("paper", "Poisson on the clock", "pooled without content")
        week = f"{result.expected_visits.sum():,.0f} / {result.actual_visits.sum():,.0f}"
        population = learn_estimator(visits, vectors, True, GAP, CPU).population
        found = (
            f"{'returns' if population.basis_is_returns else 'taste'}, p = {population.chance:.2g}"
        )
        row(name, *(f"{nats['pooled'] - nats[rival]:+.3f}" for rival in rivals), week, found)


def lists(name: str, items: Descriptions, visits: Visits) -> None:
    moment = split_time(visits, 0.8)
    earlier = before(visits, moment)
    _, scorers = fit_objectives(items, earlier, True, GAP, SETTINGS.utility_weight, CPU)
    chosen = baselines(earlier, len(items.id_ranks)) | {
        key: scorers[key] for key in ("utility", "next", "balanced")
    }
    results = unseen_hits(visits, moment, chosen, items.id_ranks)
    shares = {key: result.hits.mean() for key, result in results.items()}
    own = results["balanced"].lists
    ratio = shares["balanced"] / max(shares["popular"], shares["trending"])
    row(
        name,
        *(f"{share:.3f}" for share in shares.values()),
        f"{ratio:.2f}×",
        f"{len(set(own)):,} of {len(own):,}",
    )


def live_event(name: str, items: Descriptions, visits: Visits) -> None:
    last = visits.take(np.array([len(visits) - 1]))
    moved = {
        part: getattr(last, part)[:1] * 0 + times.now() for part in ("starts", "ends", "item_times")
    }
    one = np.array([0, 1])
    live = replace(
        last,
        user_keys=last.user_keys + 1,
        offsets=one,
        item_offsets=one,
        posted=last.posted[:1],
        items=last.items[:1],
        weights=last.weights[:1],
        **moved,
    )
    vectors = place_items(items, visits, None)
    alone, followed = (
        UserFitter(learn_estimator(log, vectors, True, GAP, CPU), vectors, CPU)(visits)
        for log in (visits, join([visits, live]))
    )
    changes = (
        np.abs(followed[key] / alone[key] - 1).mean()
        for key in ("base_rate", "decays", "expected_visits")
    )
    row(name, *(f"{change:.1%}" for change in changes))


def run(options: Namespace) -> None:
    logs = [(folder.name, *load_log(folder)[:2]) for folder in log_folders(options.data)]
    tables = {
        return_times: (
            "nats a visit over paper",
            "over Poisson",
            "from content",
            "week's visits expected / actual",
            "whole log's basis",
        ),
        lists: ("popular", "trending", "utility", "next", "balanced", "ratio", "distinct lists"),
        live_event: ("one event today moves base rates by", "decays by", "forecasts by"),
    }
    for measure, columns in tables.items():
        header("log", *columns)
        for log in logs:
            measure(*log)
        print()

"""What ratings, impressions, supplied vectors and one busy id do to the default list."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from app import times
from app.analysis.evaluation.fitting import Fitted
from app.arrays import Floats, owners_of, unit
from app.data.events import UNTYPED, Arrivals, Events
from app.data.log import Log
from app.data.vectors import Vectors
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from benchmarks.default_list import Task
from benchmarks.logs import load_log, log_folders
from benchmarks.table import header, row

DIMENSIONS, BUSY_EVENTS, OPEN_RATE_PRIORS = 64, (2_000, 200_000), (2, 10, 50)


def ratings(task: Task) -> Iterator[str]:
    """Films in the top 10 that were later rated in the top third of the scale, and the bottom."""
    said = task.whole.log.opinions
    said = said.take(np.isfinite(said.opinions))
    if len(said) == 0:
        return
    places = (said.opinions - said.opinions.min()) / np.ptp(said.opinions)
    unrated = replace(task.earlier, log=replace(task.earlier.log, opinions=Events.empty()))
    both = [task.lists(Fitted.of(corpus)) for corpus in (task.earlier, unrated)]
    for name, is_chosen in (("top", places >= 2 / 3), ("bottom", places <= 1 / 3)):
        pairs = set(
            zip(said.users[is_chosen].tolist(), said.items[is_chosen].tolist(), strict=True)
        )
        rated, plain = (
            sum(
                (user, item) in pairs
                for user, items in zip(task.user_keys.tolist(), lists, strict=True)
                for item in items
            )
            for lists in both
        )
        yield f"{name} third: {rated} with ratings, {plain} without, {rated / plain:.2f}×"


def _auc(scores: Floats, is_opened: Floats) -> float:
    n_opened = is_opened.sum()
    ahead = rankdata(scores) @ is_opened - n_opened * (n_opened + 1) / 2
    return ahead / n_opened / (len(scores) - n_opened)


def impressions(task: Task) -> Iterator[str]:
    """Each user's later items, opened or only shown, in the order that /rank gives them."""
    log, moment, catalogue = task.whole.log, task.earlier.now, task.whole.catalogue
    if len(log.weightless) == 0:
        return
    visits, shown = log.visits, log.weightless
    users = np.append(visits.user_keys[owners_of(visits.event_offsets)], shown.users)
    items, is_later = (
        np.append(visits.items, shown.items),
        np.append(visits.item_times, shown.starts) >= moment,
    )
    is_opened = np.arange(len(users)) < len(visits.items)
    n_opened, n_met = (
        np.bincount(items[~is_later & kept], minlength=len(catalogue)) for kept in (is_opened, True)
    )
    rates = [
        (n_opened + prior * is_opened[~is_later].mean()) / (n_met + prior)
        for prior in OPEN_RATE_PRIORS
    ]

    outcomes: dict[int, dict[int, bool]] = {}
    for user, item, opened in zip(
        *(a[is_later].tolist() for a in (users, items, is_opened)), strict=True
    ):
        outcomes.setdefault(user, {}).setdefault(item, opened)
    keys = np.array(sorted(user for user, met in outcomes.items() if len(set(met.values())) == 2))
    fitted, aucs = Fitted.of(task.earlier), []
    for state in fitted.users(keys):
        met, labels = list(outcomes[state.key]), np.array(list(outcomes[state.key].values()), float)
        ids = [catalogue.ids[key] for key in met]
        request = ListRequest(n=len(ids), candidates=ids)
        [made] = make_lists(fitted.published, [state], request, ListDefaults(), moment)
        scores = {item["item_id"]: item["score"] for item in made.items}
        ours = np.array([scores.get(item_id, -1e9) for item_id in ids])
        aucs.append([_auc(one, labels) for one in (ours, *(rate[met] for rate in rates))])
    by_ours, *by_rates = np.mean(aucs, axis=0)
    yield f"AUC for {len(keys):,} users: {by_ours:.3f} by /rank, {max(by_rates):.3f} by open rate"


def vectors(task: Task) -> Iterator[str]:
    """Good ones are a random projection of the words and categories, and poor ones are noise."""
    catalogue, rng, without = task.earlier.catalogue, np.random.default_rng(0), task.hits_with()
    text = catalogue.terms.features(np.arange(len(catalogue)))
    noise = unit(rng.normal(size=(len(catalogue), DIMENSIONS)))
    kinds = {"poor": noise}
    if text.nnz:
        kinds["good"] = unit(
            unit(text @ rng.normal(size=(text.shape[1], DIMENSIONS))) + 0.1 * noise
        )
    for name, matrix in kinds.items():
        hits = task.hits_with(catalogue=replace(catalogue, vectors=Vectors.of(matrix)))
        yield f"{name} vectors: {hits / without:.3f}× the hits"


def busy_id(task: Task) -> Iterator[str]:
    log, rng, without = task.earlier.log, np.random.default_rng(0), task.hits_with()
    spans = {"the last day": times.DAY, "the whole log": task.earlier.now - log.visits.starts.min()}
    for count in BUSY_EVENTS:
        for name, span in spans.items():
            moments = task.earlier.now - 1 - rng.integers(span, size=count)
            events = Events(
                users=np.full(count, task.whole.log.visits.user_keys.max() + 1),
                identities=np.arange(count),
                starts=moments,
                ends=moments,
                items=rng.integers(len(task.whole.catalogue), size=count),
                types=np.full(count, UNTYPED),
                weights=np.ones(count),
                opinions=np.full(count, np.nan),
            )
            theirs = Log.of(events, Arrivals.empty(), task.earlier.recipe.visit_rules.gap)
            change = task.hits_with(log=Log.join([log, theirs])) / without - 1
            yield f"one id adds {count:,} events over {name}: {change:+.1%} hits"


def run(options: Namespace) -> None:
    header("log", "found")
    for folder in log_folders(options.data):
        task = Task.of(load_log(folder))
        for measure in (ratings, impressions, vectors, busy_id):
            for found in measure(task):
                row(folder.name, found)

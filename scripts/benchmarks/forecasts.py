"""Next week's visits and the chance of a return, and the lists of those who are drifting away."""

from argparse import Namespace
from collections import Counter

import numpy as np
from scipy.special import xlogy

from app.analysis.drifting import Regulars
from app.analysis.evaluation.fitting import Fitted
from app.arrays import Bools, Floats
from app.cli.export import FOR_THE_DRIFTING
from app.data.clock import Clock, learn_clock
from app.data.recipe import Recipe
from app.data.splits import before, since, split_time
from app.data.visits import Visits
from app.models.corpus import Corpus
from app.models.forecast.model import Forecaster
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from benchmarks.forecast_peers import WEEK, bg_nbd, boosted_trees, recent_rate, visits_between
from benchmarks.logs import load_log, log_folders
from benchmarks.table import header, row

CUTS, GAP, MOST_EMAILS = (0.6, 0.75, 0.9), Recipe().visit_rules.gap, 2_000


def deviance(actual: Floats, expected: Floats) -> float:
    expected = expected.clip(min=1e-9)
    return 2 * float(np.mean(xlogy(actual, actual / expected) - actual + expected))


def decile_gap(weeks: list[tuple[Floats, Bools]]) -> str:
    if not weeks:
        return ""
    chances, came = map(np.concatenate, zip(*weeks, strict=True))
    deciles = np.array_split(np.argsort(chances, kind="stable"), 10)
    return f"{np.mean([abs(chances[one].mean() - came[one].mean()) for one in deciles]):.3f}"


def accuracy(name: str, visits: Visits) -> float | None:
    clock, deviances = Clock(outages=learn_clock(visits, GAP).outages), []
    chances: dict[int, list[tuple[Floats, Bools]]] = {1: [], 4: []}
    for moment in (split_time(visits, share) for share in CUTS):
        if moment + WEEK > visits.newest:
            continue
        earlier = before(visits, moment + 1)
        places = np.searchsorted(visits.user_keys, earlier.user_keys)
        outlook = Forecaster.of(earlier, moment, GAP).outlook(earlier, moment)
        rivals = (rival(earlier, moment) for rival in (recent_rate, bg_nbd, boosted_trees))
        actual = visits_between(visits, moment, moment + WEEK)[places]
        deviances.append([deviance(actual, expected) for expected in (outlook.visits, *rivals)])
        for weeks, chance in ((1, outlook.chance_7_days), (4, outlook.chance_28_days)):
            end = moment + weeks * WEEK
            if end <= visits.newest and np.ptp(clock.read(np.array([moment, end]))) > 6.5 * weeks:
                chances[weeks].append((chance, visits_between(visits, moment, end)[places] > 0))
    if not deviances:
        return None
    means = np.mean(deviances, axis=0)
    ratio = float(means[0] / means[1:].min())
    row(
        name,
        *(f"{mean:.3f}" for mean in means),
        f"{ratio:.3f}×",
        *map(decile_gap, chances.values()),
    )
    return ratio


def emails(name: str, corpus: Corpus, share: float) -> None:
    moment = split_time(corpus.log.visits, share)
    fitted, later = Fitted.of(corpus.before(moment)), since(corpus.log.visits, moment)
    regulars = Regulars.of(
        fitted.corpus.log.visits, moment, fitted.published.models[Forecaster].clock
    )
    drift = regulars.drift(0)
    keys = regulars.user_keys[np.argsort(-drift)[: min(np.count_nonzero(drift), MOST_EMAILS)]]
    opened = dict(
        zip(later.user_keys.tolist(), np.split(later.items, later.event_offsets[1:-1]), strict=True)
    )
    cells = []
    for discount in (0, FOR_THE_DRIFTING["popularity_discount"]):
        request = ListRequest.of(FOR_THE_DRIFTING, {"popularity_discount": discount})
        made = make_lists(fitted.published, fitted.users(keys), request, ListDefaults(), moment)
        lists = [corpus.catalogue.keys_of([item["item_id"] for item in one.items]) for one in made]
        leads = Counter(int(listed[0]) for listed in lists if len(listed))
        hits = [
            np.isin(listed, opened[key]).any()
            for key, listed in zip(keys.tolist(), lists, strict=True)
            if key in opened
        ]
        cells.append(f"{max(leads.values(), default=0)}; {len(leads)}; {sum(hits)} of {len(hits)}")
    row(f"{name}, at {share:.0%}", len(keys), *cells)


def run(options: Namespace) -> None:
    logs = {folder.name: load_log(folder) for folder in log_folders(options.data)}
    header("log", "ours", "recent rate", "BG/NBD", "trees", "over the best", "gap, 7 days", "28")
    ratios = [accuracy(name, corpus.log.visits) for name, corpus in logs.items()]
    print(f"\nMean: {np.mean([ratio for ratio in ratios if ratio]):.3f}×\n")
    found = "led by the commonest item; different leads; later opened one, of those who came back"
    header("log", "drifting users", f"with no discount: {found}", "as exported")
    for name, corpus in logs.items():
        for share in (0.8, 1) if name in ("movietweetings", "foursquare") else ():
            emails(name, corpus, share)

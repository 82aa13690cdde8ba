"""system2 evaluate"""

import json
from dataclasses import asdict
from pathlib import Path

from app import times
from app.analysis.evaluation import wording
from app.analysis.evaluation.report import Evaluation, evaluate
from app.analysis.experiments import compare_arms
from app.cli.start import start
from app.errors import OperatorError
from app.files.exporting import replacing
from app.models.device import choose_device
from app.serving.scores import default_objective
from app.serving.snapshot import Snapshot, refreshed
from app.store.assignments import read_assignments
from app.store.fits import active_users
from app.web.dashboard.render import render
from app.worker.loading import load_visits, read_descriptions


def run(as_json: bool, html: Path | None) -> None:
    if html and not html.absolute().parent.is_dir():
        raise OperatorError(f"--html: the folder {html.parent} does not exist")
    settings, database = start()
    rules, device = settings.visit_rules, choose_device(settings.device)
    with database.read() as connection:
        items, assigned = read_descriptions(connection), read_assignments(connection)
        visits = load_visits(connection, active_users(connection), rules)
        objective = settings.objective or default_objective(
            refreshed(Snapshot(), connection).catalogue
        )
    if len(visits) == 0:
        raise OperatorError("there is nothing to evaluate: the log has no visits")
    arms = compare_arms(assigned, visits, min(visits.newest, times.now()), rules.gap)
    pooled, weight = settings.estimator == "pooled", settings.utility_weight
    evaluation = evaluate(items, visits, arms, objective, pooled, rules.gap, weight, device)

    verdict, tables = wording.verdict(evaluation), wording.tables(evaluation)
    if html:
        with replacing(html) as file:
            file.write(
                render(
                    "evaluation", verdict=verdict, tables=tables, plots=_plots(evaluation)
                ).encode()
            )
    if as_json:
        print(json.dumps({"verdict": verdict, **asdict(evaluation)}, indent=1, allow_nan=False))
    else:
        print(*verdict, *(f"\n{title}\n{table}" for title, table in tables.items()), sep="\n")


def _plots(evaluation: Evaluation) -> dict[str, dict[str, str]]:
    from app.web.dashboard import plots

    drawn = {}
    if returns := evaluation.returns:
        drawn[wording.RETURNS] = {
            "Time-rescaling plot": plots.rescaling(returns.rescaled_quantiles)
        }
        if returns.by_forecast:
            drawn[wording.RETURNS]["Forecast against actual"] = plots.forecast_against_actual(
                returns.by_forecast
            )
    if lists := evaluation.lists:
        rates = {name: score.hit_rate for name, score in lists.scores.items() if score.hit_rate}
        drawn[wording.LISTS] = {"Hits by objective": plots.hit_rates(rates)}
    return drawn

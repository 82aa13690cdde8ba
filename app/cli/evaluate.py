"""system2 evaluate"""

import json
from dataclasses import asdict
from pathlib import Path

from app.analysis.evaluation import wording
from app.analysis.evaluation.report import Evaluation, evaluate
from app.cli.start import start
from app.errors import OperatorError
from app.files.exporting import replacing
from app.models.device import check_device, use_one_blas_thread
from app.models.transformer.model import Transformer
from app.results.experiments import current_result
from app.store.corpus import count_visits, read_corpus, sample_of
from app.store.fits import active_users
from app.store.generations import load_artefact
from app.store.snapshot import read_catalogue, read_versions
from app.web.dashboard import plots
from app.web.dashboard.charts import Chart
from app.web.dashboard.render import render

# More than are evaluated, since some rows are impressions and some users have nothing else.
MOST_USERS_READ, MOST_ROWS_READ = 150_000, 5_000_000


def run(as_json: bool, html: Path | None) -> None:
    if html and not html.absolute().parent.is_dir():
        raise OperatorError(f"--html: the folder {html.parent} does not exist")
    settings, database = start()
    check_device(settings.device)
    use_one_blas_thread()
    with database.read() as connection:
        everyone, recipe = active_users(connection), settings.recipe(connection)
        sizes = count_visits(connection, everyone, recipe)
        corpus = read_corpus(
            connection,
            read_catalogue(connection),
            recipe,
            users=sample_of(everyone, MOST_USERS_READ, MOST_ROWS_READ),
            device=settings.device,
        )
        defaults = settings.served_list_defaults(connection)
        served = load_artefact(connection, read_versions(connection).training, Transformer)
    if len(corpus.log.visits) == 0:
        raise OperatorError("there is nothing to evaluate: the log has no visits")
    # Training one takes longer than all the rest, so it is done only where lists come from one.
    with_transformer = served is not None and served.is_published
    evaluation = evaluate(
        corpus,
        current_result(database)[1],
        defaults,
        with_transformer=with_transformer,
        sizes=sizes,
    )

    verdict, tables = wording.verdict(evaluation), wording.tables(evaluation)
    if html:
        with replacing(html) as file:
            file.write(
                render(
                    "evaluation", verdict=verdict, tables=tables, charts=_charts(evaluation)
                ).encode()
            )
    if as_json:
        print(json.dumps({"verdict": verdict, **asdict(evaluation)}, indent=1, allow_nan=False))
    else:
        print(*verdict, *(f"\n{title}\n{table}" for title, table in tables.items()), sep="\n")


def _charts(evaluation: Evaluation) -> dict[str, list[Chart]]:
    if (returns := evaluation.returns) is None:
        return {}
    charts = [plots.rescaling(returns.rescaled_quantiles)]
    if returns.by_forecast:
        charts.append(plots.forecast_against_actual(returns.by_forecast))
    return {wording.RETURNS: charts}

"""An evaluation in words and tables."""

import math
from dataclasses import astuple

from app.analysis.evaluation.report import Evaluation, ListFindings, ReturnFindings
from app.analysis.intervals import Estimate
from app.analysis.tables import Table, arms_table, show
from app.recommend.request import OBJECTIVES, PERSONAL_OBJECTIVES

RIVALS = {
    "Poisson on the clock": "under a steady rate",
    "pooled without content": "without knowing the content",
    "paper": "with each user fitted alone",
}
RETURNS = "Return times"
LISTS = "Lists: a hit is an unseen item in the top 10 that was opened later"


def _judged(gain: Estimate | None, better: str, worse: str, unclear: str) -> str:
    return (
        unclear if gain is None or not gain.excludes_zero else better if gain.value > 0 else worse
    )


def verdict(evaluation: Evaluation) -> list[str]:
    data, returns, lists = evaluation.data, evaluation.returns, evaluation.lists
    lines = ["Lists: too few users with three items before the split and a new one after it."]
    if lists:
        gain = lists.scores[lists.default_objective].over_best_baseline
        word = _judged(gain, "beats", "loses to", "is not clearly different from")
        rival = f"a {lists.best_baseline} list"
        lines = [f"Lists: the default {word} {rival} at showing people what they go on to open."]
    if lists and data.basis != data.whole_log_basis:
        lines.append("The lists scored were learned before the split, and the whole log's differ.")
    if returns is None:
        lines.append(
            "Return times: too few users with five visits before the split and one after it."
        )
    else:
        timing = returns.nats_per_visit_over["Poisson on the clock"]
        word = _judged(timing, "better than", "worse than", "about as well as")
        lines.append(f"Return times: predicted {word} by a steady rate.")
    if returns and (off := returns.actual_over_forecast) and (off.high < 0.9 or off.low > 1.1):
        lines.append(f"Forecast: do not rely on it. Actual visits were {off.value:.0%} of it.")
    lines.append(f"Content: {data.basis_message}")
    if data.whole_log_basis == "returns":
        can_tell = "The log can tell them apart. Only an experiment can prove an effect."
        lines.append(f"Lasting and fleeting: {data.cannot_tell_because or can_tell}")
    if evaluation.experiment_verdict:
        lines.append(f"Experiment: {evaluation.experiment_verdict}")
    return lines


def tables(evaluation: Evaluation) -> dict[str, Table]:
    data = evaluation.data
    longest = ", ".join(f"{start[:10]} to {end[:10]}" for start, end in data.outages[-3:])
    facts = [
        ["users, visits, events", f"{data.users:,}, {data.visits:,}, {data.events:,}"],
        ["users evaluated", f"{data.users_evaluated:,}, split at {evaluation.split_at[:16]}"],
        [
            "visits a user: p10, p50, p90, p99",
            ", ".join(f"{n:.0f}" for n in data.visits_per_user.values()),
        ],
        ["outages", f"{len(data.outages)}; latest {longest}" if data.outages else "none"],
        ["content is shown to affect returns, before the split", _evidence(data.basis)],
        ["the same, in the whole log", _evidence(data.whole_log_basis)],
    ]
    found = {"Data": Table(["what", "found"], facts)}
    if evaluation.returns:
        found[RETURNS] = _returns(evaluation.returns)
    if evaluation.lists:
        found[LISTS] = _lists(evaluation.lists)
    if evaluation.experiment:
        found["Experiment"] = arms_table(evaluation.experiment)
    return found


def _evidence(basis: str) -> str:
    return "yes" if basis == "returns" else "no"


def _likelier(nats: Estimate | None) -> Estimate | None:
    return nats and Estimate(*map(math.expm1, astuple(nats)))


def _returns(findings: ReturnFindings) -> Table:
    rows = [
        [f"each visit is likelier than {RIVALS[name]} by", show(_likelier(gain), "+.1%")]
        for name, gain in findings.nats_per_visit_over.items()
    ]
    worst = max(abs(value - n / 50) for n, value in enumerate(findings.rescaled_quantiles))
    rows += [
        ["error in the waits between visits, 0 if perfect", f"{worst:.3f}"],
        [
            "next week's visits: forecast, actual",
            f"{findings.forecast_visits:,.0f}, {findings.actual_visits:,.0f}",
        ],
        ["actual over forecast", show(findings.actual_over_forecast, ".2f")],
    ]
    return Table(
        [
            f"{findings.visits:,} held-out visits of {findings.users:,} users",
            "value (95% interval)",
        ],
        rows,
    )


def _lists(findings: ListFindings) -> Table:
    rows = [
        [
            f"{name}: {OBJECTIVES[name]}" if name in PERSONAL_OBJECTIVES else name,
            show(score.hit_rate, ".1%"),
            "" if name == findings.best_baseline else show(score.over_best_baseline, "+.1%"),
            f"{score.coverage:.1%}",
        ]
        for name, score in findings.scores.items()
    ]
    rows.append(
        ["utility and engagement share", show(findings.utility_engagement_overlap, ".0%"), "", ""]
    )
    rows.append(
        [
            "the transformer took part",
            "yes" if findings.next_model == "transformer" else "no",
            "",
            "",
        ]
    )
    return Table(
        [
            f"{findings.users:,} users",
            "users with a hit",
            f"against {findings.best_baseline}",
            "catalogue covered",
        ],
        rows,
    )

"""Says and draws how well a service recovered a synthetic world."""

from pathlib import Path

import numpy as np

from app.arrays import Floats, unit
from app.simulation.client import Findings
from app.simulation.loop import FREE_ROUNDS, Outcome, Policy
from app.simulation.worlds import WORLDS


def _cosines(findings: Findings) -> Floats:  # (users, 2)
    return (unit(findings.fitted_vectors) * findings.world.tastes[findings.users]).sum(axis=2)


def describe(findings: Findings) -> str:
    trial, world, users = findings.trial, findings.world, findings.users
    true_rates = np.column_stack([world.models.base_rates, world.models.decays])[users]
    rate_errors = np.median(np.abs(findings.fitted_rates / true_rates - 1), axis=0)
    impulse, utility = _cosines(findings).mean(axis=0)
    return "\n".join(
        [
            f"World '{trial.world}': {WORLDS[trial.world]}.",
            f"{trial.users:,} users made {findings.n_visits:,} visits in {trial.days:,} days; "
            f"{len(users):,} were checked.",
            "",
            f"Cosine with the truth:  impulse {impulse:.2f}, utility {utility:.2f}",
            f"Median error:           base rate {rate_errors[0]:.0%}, "
            f"impulse decay {rate_errors[1]:.0%}, utility decay {rate_errors[2]:.0%}",
            f"Lists rest on:          {findings.basis}",
            "",
            "True utility of a top 10 (about 0.25 at random, 0.5 at most):",
            *(
                f"  ranked by {name:<11} {utilities.mean():.3f}"
                for name, utilities in findings.list_utility.items()
            ),
            f"  best possible         {world.score(world.tastes[users, 1], users):.3f}",
        ]
    )


def plot(findings: Findings, file: Path) -> None:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(10, 4), layout="constrained")
    recovery, lists = figure.subplots(1, 2)
    for name, cosines in zip(("impulse", "utility"), _cosines(findings).T, strict=True):
        recovery.hist(cosines, np.linspace(-1, 1, 41), alpha=0.6, label=name)
    recovery.set(title="Fitted against true vectors", xlabel="cosine", ylabel="users")
    for name, utilities in findings.list_utility.items():
        lists.hist(utilities, np.linspace(0, 0.5, 41), alpha=0.6, label=f"ranked by {name}")
    lists.set(title="True utility of each user's top 10", xlabel="utility", ylabel="users")
    recovery.legend()
    lists.legend()
    figure.savefig(file, dpi=110)


def describe_loop(outcomes: dict[Policy, Outcome]) -> str:
    lines = [
        f"{'users were shown':<26}{'utility a visit':>17}{'utility a day':>15}{'visits a day':>14}"
    ]
    lines += [
        f"{policy!s:<26}{outcome.utility_per_visit:>17.3f}{outcome.utility_per_day:>15.3f}"
        f"{outcome.visits_per_day:>14.3f}"
        for policy, outcome in outcomes.items()
    ]
    return "\n".join(lines)


def plot_loop(outcomes: dict[Policy, Outcome], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 4), layout="constrained")
    panels = figure.subplots(1, 3)
    for policy, outcome in outcomes.items():
        rounds = FREE_ROUNDS + 1 + np.arange(len(outcome.visits))
        lines = {
            "True utility a visit": outcome.utility / np.maximum(outcome.visits, 1),
            "True utility a day": outcome.utility / outcome.user_days,
            "Visits a day": outcome.visits / outcome.user_days,
        }
        for axes, (title, line) in zip(panels, lines.items(), strict=True):
            axes.plot(rounds, line, "o-", label=str(policy))
            axes.set(title=title, xlabel="round")
    panels[0].legend()
    figure.savefig(file, dpi=110)

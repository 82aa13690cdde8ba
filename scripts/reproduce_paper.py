"""Redoes sections 4.1 to 4.4 of "System-2 Recommenders" (arXiv 2406.01611), with its figures."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.arrays import Floats, unit
from app.cli import whole_number
from app.models.device import choose_device
from app.models.returns.histories import ReturnModels
from app.models.returns.paper import fit_paper
from app.simulation.play import days_for, play
from app.simulation.worlds import DECAYS, TOPICS, World, near, paper_world, topic_vectors
from benchmarks.table import header, row

ITEMS, VISITS = 1_000, 1_024_000
ERRORS = ("u¹", "u²", "μ", "β¹", "β²")
LISTS = ("ranked by fitted u²", "ranked by fitted u¹ + u²", "best possible")
DEVICE = choose_device(None)

Experiment = Callable[[float, np.random.Generator], list[float]]


def fit(world: World, visits: float, rng: np.random.Generator) -> ReturnModels:
    return fit_paper(play(world, days_for(world, visits), rng).histories(), DEVICE)


def topic_items(topics: Floats, rng: np.random.Generator) -> Floats:
    return near(topics[rng.integers(TOPICS, size=ITEMS)], rng)


def errors(visits: float, decays: tuple[float, float], rng: np.random.Generator) -> list[float]:
    topics = topic_vectors(rng)
    world = paper_world(topic_items(topics, rng), topics[None, :2], decays)
    fitted, true = fit(world, visits, rng), world.models
    return [
        *np.linalg.norm(fitted.vectors - true.vectors, axis=2)[0],
        *np.abs(fitted.base_rates / true.base_rates - 1),
        *np.abs(fitted.decays / true.decays - 1)[0],
    ]


def utilities(items: Floats, tastes: Floats, rng: np.random.Generator) -> list[float]:
    world = paper_world(items, tastes[None])
    vectors = fit(world, VISITS, rng).vectors
    return [world.score(along) for along in (vectors[:, 1], vectors.sum(axis=1), tastes[1:])]


def tastes_apart(topics: Floats, dissimilarity: float) -> Floats:  # (2, dimensions)
    return np.stack([unit(topics[1] - dissimilarity * topics[0]), topics[0]])


def sample_size(visits: float, rng: np.random.Generator) -> list[float]:
    return errors(visits, DECAYS, rng)


def decay_gap(gap: float, rng: np.random.Generator) -> list[float]:
    return errors(VISITS, (1 + gap, 1), rng)


def dissimilarity(amount: float, rng: np.random.Generator) -> list[float]:
    topics = topic_vectors(rng)
    return utilities(topic_items(topics, rng), tastes_apart(topics, amount), rng)


def inventory(share: float, rng: np.random.Generator) -> list[float]:
    tastes = tastes_apart(topic_vectors(rng), 0.2)
    return utilities(near(tastes[(rng.random(ITEMS) < share).astype(int)], rng), tastes, rng)


def panel(
    axes: Axes,
    title: str,
    varied: str,
    values: Sequence[float],
    experiment: Experiment,
    names: Sequence[str],
    seeds: int,
) -> None:
    print(f"\n{title}\n")
    header(varied, *names)
    means = []
    for value in values:
        runs = [experiment(value, np.random.default_rng(seed)) for seed in range(seeds)]
        means.append(np.mean(runs, axis=0))
        row(f"{value:,}", *(f"{mean:.3f}" for mean in means[-1]))
    for name, line in zip(names, np.transpose(means), strict=True):
        axes.plot(values, line, "k:" if name == LISTS[2] else "o-", label=name)
    axes.set(title=title, xlabel=varied)
    axes.legend()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/images")
    parser.add_argument("--seeds", type=whole_number(1, 100), default=5, help="runs for each point")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    seeds = options.seeds

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    sizes = [1_000 * 4**power for power in range(6)]
    # One run's error is a fifth above or below the mean, so this panel takes more of them.
    panel(left, "4.1 Error by sample size", "visits", sizes, sample_size, ERRORS, 8 * seeds)
    panel(right, "4.2 Error by gap in decays", "β¹ − β²", range(5), decay_gap, ERRORS, seeds)
    left.set(xscale="log", yscale="log", ylabel="relative error")
    figure.savefig(options.out / "paper-figure-1.png", dpi=100)

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    amounts, shares = [-1, -0.5, -0.2, 0, 0.2, 0.5, 1], [0.01, 0.1, 0.3, 0.5, 0.7, 0.9]
    panel(left, "4.3 Utility by dissimilarity", "s", amounts, dissimilarity, LISTS, seeds)
    panel(right, "4.4 Utility by inventory", "share of u² items", shares, inventory, LISTS, seeds)
    left.set(ylabel="true utility of the top 10")
    figure.savefig(options.out / "paper-figure-2.png", dpi=100)


if __name__ == "__main__":
    main()

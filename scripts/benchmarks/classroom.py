"""What groups bring where classmates copy each other."""

from argparse import Namespace

import numpy as np

from app.simulation.corpus import corpus_of
from app.simulation.play import days_for, play
from app.simulation.worlds import in_classes, make_world
from benchmarks.nextitem import Contest

PUPILS, BOOKS, VISITS = 600, 300, 40


def run(options: Namespace) -> None:
    for pace in (1 / 3, 1):
        rng = np.random.default_rng(options.seed)
        world = in_classes(make_world("null", PUPILS, BOOKS, rng), rng, pace)
        traffic = play(world, days_for(world, VISITS), rng)
        print(f"\n{7 * len(traffic.items) / traffic.days / PUPILS:.1f} picks a pupil a week\n")
        contest = Contest(corpus_of(world, traffic.visits()))
        contest.header()
        contest.groupings()
        contest.rivals()

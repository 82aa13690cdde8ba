"""Whether comparing arms finds a real difference in the closed loop, and invents none."""

import tempfile
from argparse import Namespace
from contextlib import closing
from dataclasses import replace

import numpy as np

from app import times
from app.analysis.experiments import MEASURES, compare_arms
from app.analysis.tables import arms_table
from app.cli.local import local_service
from app.data.recipe import Recipe
from app.recommend.defaults import Experiment
from app.simulation.client import Trial
from app.simulation.loop import Policy, run_loop
from app.store.assignments import read_assignments
from app.store.log import read_log
from app.store.migrate import open_database

SPLITS = 1_000


def run(options: Namespace) -> None:
    trial, rules = Trial("bait", 600, 120, 1_000, options.seed), Recipe().visit_rules
    with tempfile.TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/trial.db"
        with local_service(url, log_level="warning") as service:
            run_loop(service.client, trial, (Policy("engagement"), Policy("utility", 0.2)))
        with closing(open_database(url)) as database, database.read() as connection:
            assigned = read_assignments(connection)
            visits = read_log(connection, assigned.user_keys, rules).visits
    until = min(visits.newest, times.now())
    print(arms_table(compare_arms(assigned, visits, until, rules.gap)))

    # One arm's users were all treated alike, so any hash splits them into two identical arms.
    alike = np.flatnonzero(np.array(assigned.arms) == assigned.arms[0])
    one_arm = replace(
        assigned, user_keys=assigned.user_keys[alike], assigned_at=assigned.assigned_at[alike]
    )
    differing = dict.fromkeys(MEASURES, 0)
    for split in range(SPLITS):
        experiment = Experiment.parse(f"a{split}=utility,b=utility")
        halves = replace(one_arm, arms=[experiment.arm_of(str(key)) for key in one_arm.user_keys])
        for measure, gap in compare_arms(halves, visits, until, rules.gap)[1].differences.items():
            differing[measure] += bool(gap and gap.excludes_zero)
    print(f"\nIdentical arms that differ, of {SPLITS:,}: {differing}")

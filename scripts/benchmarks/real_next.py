"""The next item on real logs: models, groupings, outside peers and ways to cut sessions."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from app.analysis.evaluation.sequence import choose_targets
from app.arrays import Ints
from benchmarks.logs import load_log, log_folders
from benchmarks.nextitem import Contest
from benchmarks.table import header, row

LAST_ITEMS = 10


def peers(contest: Contest, folder: Path, name: str) -> None:
    """Write the split for peers.py, and show its results if they are there."""
    openings, events = contest.openings, contest.targets.events
    split = {"users": openings.users, "items": openings.items, "times": openings.times}
    np.savez(
        folder / f"{name}.split.npz",
        allow_pickle=False,
        moment=contest.earlier.now,
        targets=events,
        **split,
    )
    if not (folder / f"{name}.npz").exists():
        return
    with np.load(folder / f"{name}.npz") as results:
        for peer in ("sasrec", "sasrec_unseen", "als", "als_unseen"):
            found = results[peer] == openings.items[events, None]
            seconds = results[f"{peer.partition('_')[0]}_cpu_seconds"]
            contest.row(
                peer, np.where(found.any(axis=1), found.argmax(axis=1), 10**9), f"{seconds:.0f} s"
            )


def contexts(contest: Contest) -> None:
    """The quick model, shown only part of the history. No cut uses the target or anything later."""
    openings, places = contest.openings, contest.openings.places
    by_content, by_time = (contest.sequences({}, kind).tokens for kind in ("content", "time"))
    after_break = by_time.waits > contest.corpus.recipe.visit_rules.gap
    lengths: dict[str, Ints] = {
        "content session": np.roll(by_content.session_lengths, 1),
        "time session": np.roll(by_time.session_lengths, 1) * ~after_break,
        f"last {LAST_ITEMS} items": places.clip(max=LAST_ITEMS),
        "whole history": places,
    }
    last = openings.offsets[openings.users + 1] - 1
    regimes = {
        "last visit": np.arange(len(openings)) > last - by_time.session_lengths[last],
        "last item of a visit": np.roll(by_time.session_lengths == 1, -1),
        "first after a break": after_break,
    }
    header("context, hits@10", *regimes)
    chosen = [
        choose_targets(openings, in_regime & (openings.times >= contest.earlier.now), 3_000)
        for in_regime in regimes.values()
    ]
    for name, length in lengths.items():

        def scores(event: int, length: Ints = length) -> np.ndarray:
            return contest.by_quick(openings.items[event - length[event] : event])

        rates = (targets.hit_rate(contest.ranks(scores, targets.events), 10) for targets in chosen)
        row(name, *(f"{rate:.3f}" for rate in rates))


def run(options: Namespace) -> None:
    for folder in log_folders(options.data):
        print(f"\n### {folder.name}\n")
        contest = Contest(load_log(folder))
        contest.header()
        contest.groupings()
        contest.row("`next`, sessions by time", *contest.served(contest.corpus.groups, "time"))
        contest.rivals()
        if options.peers:
            peers(contest, options.peers, folder.name)
        print()
        contexts(contest)

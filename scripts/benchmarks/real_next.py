"""The next item on real logs: models, groupings, outside peers and ways to cut sessions."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from app.analysis.evaluation.rivals import plain_rivals
from app.analysis.evaluation.sequence import choose_targets
from app.arrays import Ints
from app.data.sessions import labels_of
from app.models.descriptions import place_items
from benchmarks.logs import load_log, log_folders
from benchmarks.nextitem import GAP, SETTINGS, Contest
from benchmarks.table import header, row

LAST_ITEMS = 10


def peers(contest: Contest, folder: Path, name: str) -> None:
    """Write the split for peers.py, and show its results if they are there."""
    openings, events = contest.openings, contest.targets.events
    split = {"users": openings.users, "items": openings.items, "times": openings.times}
    np.savez(
        folder / f"{name}.split.npz",
        allow_pickle=False,
        moment=contest.moment,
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
    openings, alone = contest.openings, np.full(len(contest.visits), -1)
    by_content, by_time = (contest.replay(alone, kind).tokens for kind in ("content", "time"))
    places, after_break = by_time.places, by_time.waits > GAP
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
        choose_targets(openings, own & (openings.times >= contest.moment), 3_000)
        for own in regimes.values()
    ]
    for name, length in lengths.items():

        def scores(event: int, length: Ints = length) -> np.ndarray:
            return contest.quick.log_chances(
                openings.items[event - length[event] : event], len(contest.labels)
            )

        row(name, *(f"{own.hit_rate(contest.ranks(scores, own.events), 10):.3f}" for own in chosen))


def run(options: Namespace) -> None:
    for folder in log_folders(options.data):
        print(f"\n### {folder.name}\n")
        items, visits, groups = load_log(folder)
        contest = Contest(visits, items.first_categories, items.contents(), items.id_ranks)
        vectors = place_items(items, contest.earlier, None)
        contest.labels[:] = labels_of(contest.labels, vectors, items.topic_centres(vectors))
        contest.header()
        contest.groupings(groups)
        other = "content" if SETTINGS.sessions == "time" else "time"
        contest.row(f"`next`, sessions by {other}", *contest.served(groups, other))  # type: ignore[arg-type]
        for name, scorer in plain_rivals(
            contest.replay(groups), contest.earlier, len(vectors)
        ).items():
            contest.row(name, contest.ranks(scorer))
        if options.peers:
            peers(contest, options.peers, folder.name)
        print()
        contexts(contest)

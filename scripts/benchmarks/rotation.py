"""Daily visitors in a closed loop, with and without earlier days' lists giving way."""

from argparse import Namespace
from dataclasses import dataclass, field, replace

import numpy as np

from app import times
from app.analysis.evaluation.fitting import Fitted
from app.analysis.fatigue import learn_fatigue
from app.arrays import Floats
from app.data.served import REMEMBERED_DAYS, Outcome, ServedList
from app.data.users import UserState
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.published import Published
from app.recommend.request import ListRequest
from app.simulation.corpus import corpus_of
from app.simulation.play import pick_probabilities, play
from app.simulation.worlds import make_world
from benchmarks.table import header, row

USERS, VISITORS, ITEMS, DAYS = 2_000, 400, 1_000, 28
TOP_OPEN_RATE = 0.05  # of the ten items that a user likes best
PATIENCES = {"never tire": 1.0, "lose a tenth a showing": 0.9, "lose a third": 0.67}


@dataclass
class Visitor:
    state: UserState
    rates: Floats  # of opening each item, if it is shown
    lists: list[ServedList] = field(default_factory=list)
    opens: list[Outcome] = field(default_factory=list)

    def visit(self, published: Published, now: int, patience: float) -> float:
        """Gives the expected opens. Chance takes the same course in every run."""
        latest = [one.item_keys for one in reversed(self.lists[-REMEMBERED_DAYS:])]
        user = replace(self.state, earlier_lists=list(enumerate(latest, 1)))
        [made] = make_lists(published, [user], ListRequest(exclude_seen=True), ListDefaults(), now)
        keys = published.catalogue.keys_of([item["item_id"] for item in made.items])
        chances = self.rates[keys]
        self.rates[keys] *= patience
        draws = np.random.default_rng([user.key, len(self.lists)]).random(len(self.rates))
        opened, packed = keys[draws[keys] < chances], keys.astype("<i4").tobytes()
        self.lists.append(
            ServedList("", "", now, None, None, None, False, 0, published.fatigue, packed)
        )
        self.opens += [Outcome(now, key, None, 1, None) for key in opened.tolist()]
        self.state = replace(user, history=user.history.followed_by(opened, now))
        return float(chances.sum())


def closed_loop(
    fitted: Fitted, rates: Floats, patience: float, rotates: bool
) -> tuple[float, float, float]:
    """A visitor's opens and different items, and the fatigue at the end."""
    users = fitted.users(fitted.corpus.log.visits.user_keys[:VISITORS])
    visitors, opens = [Visitor(user, rates[user.key].copy()) for user in users], 0.0
    for day in range(1, DAYS + 1):
        now = fitted.corpus.now + day * times.DAY
        fatigue = (
            learn_fatigue(((v.lists, v.opens) for v in visitors), now // times.DAY)
            if rotates
            else 0
        )
        published = replace(fitted.published, fatigue=fatigue)
        opens += sum(visitor.visit(published, now, patience) for visitor in visitors)
    shown = [
        len({*np.frombuffer(b"".join(one.item_keys for one in v.lists), "<i4")}) for v in visitors
    ]
    return opens / len(visitors), float(np.mean(shown)), fatigue


def run(options: Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    world = make_world("bait", USERS, ITEMS, rng)
    fitted, picks = (
        Fitted.of(corpus_of(world, play(world, 60, rng).visits())),
        pick_probabilities(world),
    )
    rates = (TOP_OPEN_RATE * picks / np.sort(picks)[:, -10:].mean(axis=1, keepdims=True)).clip(
        max=1
    )
    header(
        "users",
        "opens, giving way over not",
        "different items shown, and without",
        "fatigue learned",
    )
    for name, patience in PATIENCES.items():
        fixed, rotated = (closed_loop(fitted, rates, patience, flag) for flag in (False, True))
        row(
            name,
            f"{rotated[0] / fixed[0]:.3f}×",
            f"{rotated[1]:.0f}, {fixed[1]:.0f}",
            f"{rotated[2]:.2f}",
        )

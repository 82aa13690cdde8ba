"""What the next-item benchmarks share: one split, and models trained before it."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.analysis.evaluation.sequence import CUTOFFS, EventScorer, Targets, choose_targets, ranks_of
from app.arrays import Floats, Ints
from app.data.openings import Openings
from app.data.splits import before, split_time
from app.data.visits import Visits
from app.models.device import choose_device
from app.models.quick.mixing import fit_quick
from app.models.quick.model import QuickModel
from app.models.transformer.fitting import Replay, train_transformer
from app.models.transformer.predict import Predictor, blend
from app.models.transformer.tokens import SessionKind
from app.settings import Settings
from benchmarks.table import header, row

CPU, SETTINGS = choose_device("cpu"), Settings()
GAP = SETTINGS.visit_rules.gap


@dataclass(frozen=True)
class Contest:
    visits: Visits
    labels: Ints
    contents: Floats
    id_ranks: Ints

    @cached_property
    def moment(self) -> int:
        return split_time(self.visits, 0.8)

    @cached_property
    def earlier(self) -> Visits:
        return before(self.visits, self.moment)

    @cached_property
    def openings(self) -> Openings:
        return Openings.of(self.visits)

    @cached_property
    def targets(self) -> Targets:
        return choose_targets(self.openings, self.openings.times >= self.moment)

    @cached_property
    def quick(self) -> QuickModel:
        return fit_quick(Openings.of(self.earlier), self.contents, np.zeros(0, np.int64))

    def replay(self, groups: Ints, kind: SessionKind = SETTINGS.sessions) -> Replay:
        return Replay.of(self.visits, groups, self.labels, kind, GAP)

    def ranks(self, scorer: EventScorer, events: Ints | None = None) -> Ints:
        return ranks_of(
            scorer, self.openings, self.targets.events if events is None else events, self.id_ranks
        )

    def served(self, groups: Ints, kind: SessionKind = SETTINGS.sessions) -> tuple[Ints, str]:
        """The ranks that `next` gives as it would be served, and a note on its training."""
        replay, started = self.replay(groups, kind), time.process_time()
        known = groups[np.searchsorted(self.visits.user_keys, self.earlier.user_keys)]
        trained = train_transformer(self.earlier, known, self.labels, self.contents, kind, GAP, CPU)
        note = f"{time.process_time() - started:.0f} s"
        if not trained.verdict.beats_quick:
            return self.quick_ranks, f"{note}, not published"
        predictor = Predictor.of(trained)
        return self.ranks(
            lambda e: blend(*replay.chances(e, self.quick, predictor), trained.share)
        ), note

    @cached_property
    def quick_ranks(self) -> Ints:
        replay = self.replay(np.full(len(self.visits), -1), "none")
        return self.ranks(lambda e: self.quick.log_chances(replay.history(e), len(self.labels)))

    def header(self) -> None:
        cutoffs = ", ".join(map(str, CUTOFFS))
        header("model", *(f"{kind}: hits@{cutoffs}" for kind in self.targets.kinds), "training")

    def row(self, name: str, ranks: Ints, note: str = "") -> None:
        rates = (
            (self.targets.hit_rate(ranks, k, kind) for k in CUTOFFS) for kind in self.targets.kinds
        )
        row(name, *(" ".join(f"{rate:.3f}" for rate in own) for own in rates), note)

    def groupings(self, groups: Ints) -> None:
        """The paper's ablation."""
        shuffled, none = np.random.default_rng(0).permutation(groups), np.full_like(groups, -1)
        choices = {"true": groups, "merged": groups // 3, "random": shuffled, "no": none}
        for name, own in choices.items() if groups.max() >= 0 else [("no", none)]:
            self.row(f"`next`, {name} groups", *self.served(own))
        self.row("quick model", self.quick_ranks)

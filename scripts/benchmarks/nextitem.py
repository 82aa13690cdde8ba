"""What the next-item benchmarks share: one split, and models trained before it."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.analysis.evaluation.rivals import plain_rivals
from app.analysis.evaluation.sequence import CUTOFFS, EventScorer, Targets, choose_targets, ranks_of
from app.arrays import Floats, Ints
from app.data.openings import Openings
from app.data.recipe import Recipe, SessionKind
from app.data.splits import split_time
from app.models.corpus import Corpus
from app.models.interface import Models
from app.models.item_vectors.model import ItemVectors
from app.models.quick.model import QuickModel
from app.models.transformer.context import Sequences
from app.models.transformer.model import SessionRules, Transformer
from benchmarks.table import header, row

USUAL_SESSIONS = Recipe().sessions


@dataclass(frozen=True)
class Contest:
    """Each later event is predicted from all before it. tests/serving/test_parity.py shows that
    this gives the scores that a request would have got.
    """

    corpus: Corpus

    @cached_property
    def earlier(self) -> Corpus:
        return self.corpus.before(split_time(self.corpus.log.visits, 0.8))

    @cached_property
    def openings(self) -> Openings:
        return Openings.of(self.corpus.log.visits)

    @cached_property
    def targets(self) -> Targets:
        return choose_targets(self.openings, self.openings.times >= self.earlier.now)

    @cached_property
    def models(self) -> Models:
        return Models(*(kind.fit(self.earlier, Models()) for kind in (ItemVectors, QuickModel)))

    def by_quick(self, history: Ints) -> Floats:
        return self.models[QuickModel].log_probabilities(history, len(self.corpus.catalogue))

    def sequences(self, groups: dict[int, int], kind: SessionKind = USUAL_SESSIONS) -> Sequences:
        rules = SessionRules.of(replace(self.earlier, recipe=Recipe(sessions=kind)), self.models)
        return rules.sequences(self.openings, self.corpus.log.visits.user_keys, groups)

    def ranks(self, scorer: EventScorer, events: Ints | None = None) -> Ints:
        chosen = self.targets.events if events is None else events
        return ranks_of(scorer, self.openings, chosen, self.corpus.catalogue.id_ranks)

    def served(
        self, groups: dict[int, int], kind: SessionKind = USUAL_SESSIONS
    ) -> tuple[Ints, str]:
        """The ranks that `next` gives as it would be served, and a note on its training."""
        corpus = replace(self.earlier, groups=groups, recipe=Recipe(sessions=kind))
        models, started = self.models, time.process_time()
        transformer = Transformer.fit(corpus, models)
        note = f"{time.process_time() - started:.0f} s"
        if not transformer.is_published:
            return self.quick_ranks, f"{note}, not published"
        sequences = self.sequences(groups, kind)

        def scores(event: int) -> Floats:
            context = sequences.context(sequences.just_before(np.array([event])))
            [prediction] = transformer.predict(context)
            return transformer.blended(prediction, self.by_quick(self.openings.items_before(event)))

        return self.ranks(scores), note

    @cached_property
    def quick_ranks(self) -> Ints:
        return self.ranks(lambda event: self.by_quick(self.openings.items_before(event)))

    def header(self) -> None:
        cutoffs = ", ".join(map(str, CUTOFFS))
        header("model", *(f"{kind}: hits@{cutoffs}" for kind in self.targets.kinds), "training")

    def row(self, name: str, ranks: Ints, note: str = "") -> None:
        cells = (
            " ".join(f"{self.targets.hit_rate(ranks, cutoff, kind):.3f}" for cutoff in CUTOFFS)
            for kind in self.targets.kinds
        )
        row(name, *cells, note)

    def groupings(self) -> None:
        """The paper's ablation."""
        true = self.corpus.groups
        shuffled = np.random.default_rng(0).permutation(list(true.values())).tolist()
        choices = {
            "true": true,
            "merged": {key: group // 3 for key, group in true.items()},
            "random": dict(zip(true, shuffled, strict=True)),
        }
        for name, groups in choices.items() if true else ():
            self.row(f"`next`, {name} groups", *self.served(groups))
        self.row("`next`, no groups", *self.served({}))
        self.row("quick model", self.quick_ranks)

    def rivals(self) -> None:
        sequences, n_items = self.sequences(self.corpus.groups), len(self.corpus.catalogue)
        scorers = plain_rivals(self.openings, sequences, self.earlier.log.visits, n_items)
        for name, scorer in scorers.items():
            self.row(name, self.ranks(scorer))

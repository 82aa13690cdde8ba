"""Every item's score for one user, from the best model there is for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, unit
from app.generation import Generation
from app.hawkes.population import TASTE_GAIN
from app.ranking.catalogue import Catalogue
from app.ranking.objectives import Objective, needs_next, objective_scores
from app.serving.memory import Memory
from app.serving.replies import Basis, NextModel, Source


@dataclass(frozen=True)
class Ask:
    user_id: str
    objective: Objective | None
    utility_weight: float
    recent: Sequence[str] = ()  # items just seen, oldest first
    arm: str | None = None
    explain: bool = False


@dataclass(frozen=True)
class Scored:
    catalogue: Catalogue
    history: Ints  # the items opened, as far as they were read, then the recent ones
    objective: Objective
    source: Source
    basis: Basis
    next_model: NextModel | None
    fitted_at: int | None
    scores: Floats
    vectors: Floats | None = None  # (2, dimensions) the impulse and utility behind the list


def default_objective(catalogue: Catalogue) -> Objective:
    """Learned vectors know nothing of quality or freshness, so alone they rank obscure items."""
    return "utility" if catalogue.mostly_supplied else "balanced"


def basis_of(generation: Generation) -> Basis:
    return "returns" if generation.estimator.population.basis_is_returns else "taste"


def _has_population_list(generation: Generation, objective: Objective) -> bool:
    has_vectors = bool(generation.typical["vectors"].any())
    return generation.has_users and (needs_next(objective) or has_vectors)


def score_items(memory: Memory, ask: Ask, with_visits: bool) -> Scored:
    objective = ask.objective or default_objective(memory.snapshot().catalogue)
    snapshot, profile = memory.profile(ask.user_id, with_visits or needs_next(objective))
    catalogue, generation = snapshot.catalogue, snapshot.generation
    history = recent = catalogue.known(ask.recent)
    if profile.visits:
        history = np.append(profile.visits.items[profile.visits.items < len(catalogue)], recent)

    own = own_model(generation, profile.model, catalogue.vectors[recent]) if generation else None
    if generation is None or (own is None and not _has_population_list(generation, objective)):
        counts = memory.popularity(len(catalogue))
        scores = counts / (counts.max(initial=0) or 1)
        return Scored(catalogue, history, objective, "popular", "taste", None, None, scores)

    personal, chances = own is not None, None
    next_model: NextModel | None = None
    if needs_next(objective):
        next_model, chances = "quick", generation.quick.log_chances(history, len(catalogue))
        personal |= bool((history < len(generation.quick.appeal)).any())
        if (group := snapshot.group_model) and group.trained.verdict.beats_quick:
            blended = group.log_chances(memory.database, memory.rules, profile, recent, chances)
            if blended is not None:
                next_model, chances, personal = "transformer", blended, True
    model = generation.typical[0] if own is None else own
    return Scored(
        catalogue,
        history,
        objective,
        "personal" if personal else "population",
        basis_of(generation),
        next_model,
        profile.fitted_at or snapshot.published_at,
        objective_scores(objective, catalogue, model, chances, ask.utility_weight),
        model["vectors"],
    )


def own_model(generation: Generation, fitted: np.void | None, recent: Floats) -> np.void | None:
    """The user's model, moved towards the vectors just seen. None if nothing places the user."""
    if fitted is not None and not fitted["vectors"].any():
        fitted = None
    if not recent.any():
        return fitted
    estimator, total = generation.estimator, recent.sum(axis=0)
    vectors = np.tile(TASTE_GAIN * unit(total), (2, 1))
    if estimator.population.basis_is_returns:
        effects, directions = estimator.population.effects, estimator.directions
        length = np.array([np.linalg.norm(total)])
        correction = effects.corrections(recent @ directions, np.array([0, len(recent)]), length)
        vectors = np.outer(effects.gains, unit(total)) + correction[0] @ directions.T
    model = (generation.typical[0] if fitted is None else fitted).copy()
    share = 1 if fitted is None else len(recent) / (len(recent) + fitted["visits"])
    model["vectors"] += share * (vectors - model["vectors"])
    return model

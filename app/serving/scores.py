"""Every item's score for one user, from the best model there is for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, unit
from app.data.catalogue import Catalogue
from app.generation import Generation
from app.models.returns.population import TASTE_GAIN
from app.recommend.objectives import Objective, direction_of, needs_next, objective_scores
from app.serving.memory import Memory
from app.serving.profile import Profile
from app.serving.replies import Basis, NextModel, Source
from app.serving.snapshot import Snapshot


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
    direction: Floats | None = None  # where the scores are products with one vector


def default_objective(catalogue: Catalogue) -> Objective:
    """Learned vectors know nothing of quality or freshness, so alone they rank obscure items."""
    return "utility" if catalogue.mostly_supplied else "balanced"


def basis_of(generation: Generation) -> Basis:
    return "returns" if generation.estimator.population.basis_is_returns else "taste"


def _has_population_list(generation: Generation, objective: Objective) -> bool:
    has_vectors = bool(generation.typical["vectors"].any())
    return generation.has_users and (needs_next(objective) or has_vectors)


@dataclass(frozen=True)
class Known:
    snapshot: Snapshot
    profile: Profile
    objective: Objective


def look_up(memory: Memory, ask: Ask, with_visits: bool) -> Known:
    objective = ask.objective or default_objective(memory.snapshot().catalogue)
    return Known(*memory.profile(ask.user_id, with_visits or needs_next(objective)), objective)


def known_now(snapshot: Snapshot, profile: Profile, ask: Ask, with_visits: bool) -> Known | None:
    """The same as look_up(), unless that or the scoring would have to read the database."""
    objective = ask.objective or default_objective(snapshot.catalogue)
    by_next, generation = needs_next(objective), snapshot.generation
    if (profile.visits is None and (with_visits or by_next)) or (by_next and snapshot.transformer):
        return None
    has_list = generation is not None and _has_population_list(generation, objective)
    return Known(snapshot, profile, objective) if has_list else None


def score_items(memory: Memory, ask: Ask, known: Known) -> Scored:
    snapshot, profile, objective = known.snapshot, known.profile, known.objective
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
        if group := snapshot.transformer:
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
        direction_of(objective, model),
    )


def own_model(generation: Generation, fitted: np.void | None, recent: Floats) -> np.void | None:
    """The user's model, moved towards the vectors just seen. None if nothing places the user."""
    if fitted is not None and not fitted["vectors"].any():
        fitted = None
    if len(recent) == 0 or not recent.any():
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

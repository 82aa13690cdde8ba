"""The service's objectives, fitted on the earlier part of a log."""

from typing import get_args

import numpy as np
import torch

from app.analysis.evaluation.lists import Scorer
from app.arrays import Floats, Ints
from app.data.catalogue import Catalogue
from app.data.visits import Visits
from app.generation import Generation
from app.models.descriptions import Descriptions
from app.models.quick.fitting import learn_quick
from app.models.shared import Tally, complete, learn_shared
from app.recommend.objectives import Objective, needs_next, objective_scores


def fit_objectives(
    items: Descriptions,
    earlier: Visits,
    pooled: bool,
    gap: int,
    utility_weight: float,
    device: torch.device,
) -> tuple[Generation, dict[str, Scorer]]:
    shared = learn_shared(items, earlier, None, pooled, gap, device)
    models = shared.fitter(device)(earlier)
    quick, until = learn_quick(items, earlier), shared.estimator.clock.horizon
    generation = complete(shared, quick, Tally.of(earlier, models, len(items), until), until)
    catalogue = Catalogue(ids=[""] * len(items), vectors=shared.item_vectors)

    def scorer(objective: Objective) -> Scorer:
        def scores(user_key: int, history: Ints) -> Floats:
            model = models[np.searchsorted(earlier.user_keys, user_key)]
            chances = quick.log_chances(history, len(catalogue)) if needs_next(objective) else None
            return objective_scores(objective, catalogue, model, chances, utility_weight)

        return scores

    return generation, {objective: scorer(objective) for objective in get_args(Objective)}

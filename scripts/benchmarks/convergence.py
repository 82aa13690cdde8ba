"""How far a fit is from the top, judged by an optimiser that shares no code with ours."""

import numpy as np
import torch
from scipy.optimize import minimize

from app.arrays import Floats
from app.models.returns.histories import Histories, ReturnModels
from app.models.returns.likelihood import WEIGHTS, evaluate, to_rows
from app.models.returns.paper import paper_problem
from app.models.returns.tiles import tile


def polished_log_likelihood(histories: Histories, models: ReturnModels) -> Floats:  # (users,)
    """The best that SciPy's SLSQP reaches from each user's fit, under the same constraints."""
    users = np.arange(len(histories))[:, None]
    return np.array([_polish(histories.take(user), models.take(user)) for user in users])


def _polish(one: Histories, model: ReturnModels) -> float:
    tiles, problem = tile(one, torch.device("cpu")), paper_problem(one)
    scale = len(one.times) ** 0.5

    def loss(row: Floats) -> tuple[float, Floats]:
        result = evaluate(tiles, torch.tensor(row[None]))
        value = float(result.value.nan_to_num(-1e30, -1e30, -1e30))
        return -value / scale, -result.gradient[0].nan_to_num().numpy() / scale

    def room(row: Floats) -> Floats:
        return 1 - (row[WEIGHTS].reshape(2, -1)[:, 1:] ** 2).sum(axis=1)

    start = to_rows(model)[0]
    result = minimize(
        loss,
        start,
        jac=True,
        method="SLSQP",
        bounds=list(zip(problem.lower[0], problem.upper[0], strict=True)),
        constraints={"type": "ineq", "fun": room},
        options={"maxiter": 500, "ftol": 1e-9},
    )
    feasible = room(result.x).min() > -1e-4
    return -scale * min(loss(start)[0], result.fun if feasible else np.inf)

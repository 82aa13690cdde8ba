"""Maximises the likelihood of many users at once, by damped Fisher scoring under constraints."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from app.arrays import Floats, batches
from app.models.returns.histories import Histories, Prior
from app.models.returns.likelihood import WEIGHTS, Evaluation, evaluate, logarithms
from app.models.returns.tiles import Tiles, tile

TOLERANCE_NATS = 0.005
MAX_ITERATIONS = 200
# The information only steers the steps, so a sample of a long history will do for it.
SLOTS_PER_PARAMETER = 50
# Large enough to hide the fixed cost of an iteration, small enough to stay in cache.
BATCH_CELLS = 4_000_000
# Added to the curvature of a parameter that must not move.
PINNED = 1e18


@dataclass(frozen=True)
class Problem:
    """Where each user's parameter row starts and may go. Arrays are (users, parameters)."""

    start: Floats
    lower: Floats
    upper: Floats
    vectors_within_unit_ball: bool = False
    prior: Prior | None = None


@dataclass
class _Climbers:
    """The state of the users who are still climbing."""

    users: Tensor  # (users,) positions in the batch
    rows: Tensor  # (users, parameters) the best point so far
    lower: Tensor
    upper: Tensor
    value: Tensor  # (users,)
    gradient: Tensor
    information: Tensor
    damping: Tensor  # (users,)
    pressure: Tensor  # (users, 2) Lagrange multipliers of the unit balls

    def take(self, chosen: Tensor) -> Self:
        return type(self)(
            **{name: part.index_select(0, chosen) for name, part in vars(self).items()}
        )


def maximise(
    histories: Histories, problem: Problem, device: torch.device, tolerance: float = TOLERANCE_NATS
) -> Floats:  # (users, parameters); NaN for a user whose start has no finite likelihood
    n_parameters = problem.start.shape[1]
    solution = np.empty_like(problem.start)
    # Users of like length share a batch, so that its tiles suit them all.
    order = np.argsort(histories.counts, kind="stable")
    cells = (histories.counts[order] + 3 * n_parameters) * n_parameters  # slopes, and matrices
    for batch in batches(cells, BATCH_CELLS):
        users = order[batch]
        start, lower, upper = (
            torch.as_tensor(part[users], device=device)
            for part in (problem.start, problem.lower, problem.upper)
        )
        with torch.inference_mode():
            tiles = tile(histories.take(users), device)
            best = _climb(tiles, start, lower, upper, problem, tolerance)
        solution[users] = best.cpu().numpy()
    return solution


def _posterior(tiles: Tiles, rows: Tensor, prior: Prior | None) -> Evaluation:
    """The log-likelihood plus the log of the prior, up to a constant."""
    result = evaluate(tiles, rows, SLOTS_PER_PARAMETER)
    if prior is None:
        return result
    precision = torch.as_tensor(np.linalg.inv(prior.covariance), device=rows.device)
    away = rows - torch.as_tensor(prior.mean, device=rows.device)
    pull = away @ precision
    value = result.value - (pull * away).sum(1) / 2
    return Evaluation(value, result.gradient - pull, result.information + precision)


def _climb(
    tiles: Tiles, start: Tensor, lower: Tensor, upper: Tensor, problem: Problem, tolerance: float
) -> Tensor:
    best, in_ball = start.clamp(lower, upper), problem.vectors_within_unit_ball
    first = _posterior(tiles, best, problem.prior)
    state = _Climbers(
        users=torch.arange(len(best), device=best.device),
        rows=best.clone(),
        lower=lower,
        upper=upper,
        value=first.value,
        gradient=first.gradient.nan_to_num(0, 0, 0),
        information=first.information.nan_to_num(0, 0, 0),
        damping=torch.ones_like(first.value),
        pressure=best.new_ones(len(best), 2) * in_ball,
    )
    for _ in range(MAX_ITERATIONS):
        trial, promised = _propose(state, in_ball)
        # Damping shortens a step, so a small promise means the top only where damping is low.
        climbing = promised.abs() * state.damping.clamp(1, 100) > tolerance
        n_climbing = int(climbing.sum())
        if n_climbing == 0:
            break
        if n_climbing < 0.8 * len(climbing):
            chosen = climbing.nonzero()[:, 0]
            state, tiles = state.take(chosen), tiles.take(chosen)
            trial, promised, climbing = trial[chosen], promised[chosen], climbing[chosen]

        reached = _posterior(tiles, trial, problem.prior)
        gained = (reached.value - state.value).nan_to_num(-1, -1, -1)
        kept_promise = gained / promised.abs()
        factor = torch.where(kept_promise > 0.6, 0.3, torch.where(kept_promise > 0.25, 1.0, 4.0))
        state.damping = torch.where(climbing, state.damping * factor, state.damping).clamp(min=1e-3)

        stay = (~climbing | (gained <= 0)).nonzero()[:, 0]
        state.rows = trial.index_copy_(0, stay, state.rows[stay])
        state.value = reached.value.index_copy_(0, stay, state.value[stay])
        state.gradient = reached.gradient.index_copy_(0, stay, state.gradient[stay])
        state.information = reached.information.index_copy_(0, stay, state.information[stay])
        best[state.users] = state.rows
    return best.masked_fill_(~first.value.isfinite()[:, None], torch.nan)


def _vectors(rows: Tensor) -> Tensor:  # a view, (users, 2, dimensions)
    return rows[:, WEIGHTS].unflatten(1, (2, -1))[:, :, 1:]


def _propose(state: _Climbers, in_ball: bool) -> tuple[Tensor, Tensor]:
    """The top of each user's local quadratic within the constraints, and the gain it promises."""
    rows, gradient = state.rows, state.gradient
    pinned = ((rows <= state.lower) & (gradient <= 0)) | ((rows >= state.upper) & (gradient >= 0))
    # The share of the diagonal outweighs the float32 rounding in the information.
    ridge = state.information.diagonal(dim1=1, dim2=2) * 1e-5 + state.damping[:, None]
    # Outer products vanish where a rate is tiny; this keeps a step in a logarithm below about 1.
    logs = logarithms(rows.shape[1])
    ridge[:, logs] += gradient[:, logs].abs()
    ridge += pinned * PINNED

    if in_ball:
        trial = _step_within_balls(state, ridge)
    else:
        trial = rows + torch.cholesky_solve(gradient[:, :, None], _factor(state, ridge))[:, :, 0]
    trial = torch.where(trial.isfinite(), trial, rows).clamp_(state.lower, state.upper)
    step = trial - rows
    curvature = (state.information * step[:, None]).sum(2)
    return trial, ((gradient - curvature / 2) * step).sum(1)


def _factor(state: _Climbers, ridge: Tensor) -> Tensor:
    matrix = state.information.clone()
    matrix.diagonal(dim1=1, dim2=2).add_(ridge)
    return torch.linalg.cholesky_ex(matrix.mT).L


def _step_within_balls(state: _Climbers, ridge: Tensor) -> Tensor:
    """Find the pressure under which each vector ends inside its ball, by Newton's method."""
    for _ in range(2):
        pressure = state.pressure[:, :, None]
        pressed_ridge, push = ridge.clone(), state.gradient.clone()
        _vectors(pressed_ridge).add_(pressure)
        _vectors(push).sub_(pressure * _vectors(state.rows))
        factor = _factor(state, pressed_ridge)
        trial = state.rows + torch.cholesky_solve(push[:, :, None], factor)[:, :, 0]
        vectors = _vectors(trial)
        lengths = vectors.norm(dim=2)

        normals = trial.new_zeros(len(trial), 2, trial.shape[1])
        for component in range(2):
            _vectors(normals[:, component])[:, component] = vectors[:, component]
        give = torch.linalg.solve_triangular(factor, normals.mT, upper=False).square().sum(1)
        # 1 / length is close to linear in the pressure (Moré and Sorensen, 1983).
        change = ((lengths - 1) * lengths.square() / give).nan_to_num(0, 0, 0)
        state.pressure = (state.pressure + change).clamp(min=0)
    vectors /= lengths.clamp(min=1)[:, :, None]
    return trial

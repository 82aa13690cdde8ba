from dataclasses import replace

import numpy as np
import pytest
import torch

from app.arrays import offsets_of
from app.data.openings import Openings
from app.models.transformer.network import GroupTransformer, make_batch, moments_of
from app.models.transformer.predict import LATEST, Predictor
from app.models.transformer.tokens import LARGEST_CIRCLE, Circles, Tokens, in_time_order
from tests.conftest import CPU

ITEMS = 12


def random_log(n_users=5, each=8, seed=0):
    """Times are drawn from so few values that many tie, within users and between them."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(1, 12, (n_users, each))).ravel() * 10**9
    return offsets_of(np.full(n_users, each)), rng.integers(ITEMS, size=len(times)), times


def tokens_of(offsets, items, times, kind="content"):
    return Tokens.of(Openings.in_order(offsets, items, times), items % 2, kind, 10**9)


def random_network(depth):
    torch.manual_seed(depth)
    return GroupTransformer(ITEMS + 1, depth).eval()


@torch.no_grad()
def predictions(network, tokens):
    """Every event's predicted distribution over items, from one packed sequence."""
    rows = np.arange(len(tokens))
    events = in_time_order(tokens, rows)
    batch = make_batch(tokens, events[None], moments_of(tokens, rows[None], CPU), tokens.items + 1)
    states, pointers = network(batch)
    shares = torch.cat([network.word_logits(states[0], slice(1, None)), pointers[0]], 1).softmax(1)
    return shares.numpy() @ np.eye(ITEMS)[np.append(np.arange(ITEMS), tokens.items[events])]


@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("kind", ["content", "time"])
def test_an_event_moves_exactly_the_predictions_that_come_after_it(depth, kind):
    network, (offsets, items, times) = random_network(depth), random_log()
    tokens = tokens_of(offsets, items, times, kind)
    original = predictions(network, tokens)
    for event in range(len(items)):
        changed = items.copy()
        changed[event] = (items[event] + 1) % ITEMS
        moved = np.abs(
            predictions(network, tokens_of(offsets, changed, times, kind)) - original
        ).max(axis=1)
        own_later = (tokens.users == tokens.users[event]) & (tokens.places > tokens.places[event])
        assert ((moved > 1e-7) == (own_later | (times > times[event]))).all()


def test_a_prediction_is_the_same_with_the_future_removed():
    network, tokens = random_network(2), tokens_of(*random_log())
    packed, predictor = predictions(network, tokens), Predictor(network, np.arange(ITEMS))
    circles = Circles(tokens, np.arange(5), np.zeros(5, int))
    flat = np.log(np.full(ITEMS, 1 / ITEMS))
    for event in np.flatnonzero(tokens.times > tokens.times.min()):
        served = predictor.chances(tokens.take(circles.context(event)), tokens.users[event], flat)
        np.testing.assert_allclose(served, packed[event], atol=1e-5)


def test_the_session_start_reaches_the_prediction():
    network, tokens = random_network(2), tokens_of(*random_log())
    other = replace(tokens, session_lengths=np.ones_like(tokens.places))
    assert np.abs(predictions(network, other) - predictions(network, tokens)).max() > 1e-3


@pytest.mark.parametrize(("size", "largest"), [(4, 1), (5, 5), (3_000, LARGEST_CIRCLE)])
def test_packs_predict_each_event_once_in_circles_of_bounded_size(size, largest):
    tokens = tokens_of(*random_log(n_users=size), kind="time")
    packs = list(Circles(tokens, np.arange(size), np.zeros(size, int)).training_packs(0, LATEST))
    assert sorted(np.concatenate([pack.targets for pack in packs])) == list(range(len(tokens)))
    assert max(len(set(tokens.users[pack.events])) for pack in packs) <= largest
    assert max(len(set(tokens.users[pack.events])) for pack in packs) > largest // 2

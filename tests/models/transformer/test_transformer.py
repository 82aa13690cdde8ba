from dataclasses import replace

import numpy as np
import pytest
import torch

from app.data.circles import CIRCLE_SIZE
from app.data.openings import Openings
from app.models.transformer.context import (
    ALONE,
    CIRCLE_EVENTS,
    NO_EVENT,
    USER_EVENTS,
    Sequences,
    circles_of,
)
from app.models.transformer.network import GroupTransformer
from app.models.transformer.tokens import Tokens
from tests.samples import visits_of

ITEMS = 12


def random_log(n_users=5, each=8, moments=12):
    """Times are drawn from so few values that many tie, within users and between them."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(1, moments, (n_users, each))).ravel() * 10**9
    return np.arange(n_users).repeat(each), times, rng.integers(ITEMS, size=len(times))


def one_circle(users, times, items, kind="content"):
    openings = Openings.of(visits_of(users, times, items))
    tokens = Tokens.of(openings, np.unique(users), items % 2, kind, 10**9)
    return Sequences(tokens, np.zeros(len(tokens), int))


@pytest.fixture
def network():
    torch.manual_seed(0)
    return GroupTransformer(np.arange(ITEMS)).eval()


@torch.no_grad()
def predictions(network, sequences, rows=None):
    """Each event's predicted distribution over items, in one batch. Zero if it sees nothing."""
    rows = np.arange(len(sequences.tokens)) if rows is None else rows
    context = sequences.context(sequences.just_before(rows))
    states, pointers = network(context)
    shares = (
        torch.cat([network.word_logits(states, slice(1, None)), pointers], 1).softmax(1).numpy()
    )
    by_event = np.einsum("qe,qei->qi", shares[:, ITEMS:], np.eye(ITEMS)[context.items])
    return (shares[:, :ITEMS] + by_event) * (context.rows != NO_EVENT).any(axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["content", "time"])
def test_an_event_moves_exactly_the_predictions_that_come_after_it(network, kind):
    users, times, items = random_log()
    original = predictions(network, one_circle(users, times, items, kind))
    for event in range(len(items)):
        changed = items.copy()
        changed[event] = (items[event] + 1) % ITEMS
        moved = predictions(network, one_circle(users, times, changed, kind)) - original
        is_same_users_later = (users == users[event]) & (np.arange(len(items)) > event)
        is_later = is_same_users_later | (times > times[event])
        assert ((np.abs(moved).max(axis=1) > 1e-6) == is_later).all()


def test_a_prediction_does_not_depend_on_its_batch(network):
    sequences = one_circle(*random_log(n_users=30, each=40, moments=900))
    together = predictions(network, sequences)
    for event in range(25, len(together), 40):
        [alone] = predictions(network, sequences, np.array([event]))
        np.testing.assert_allclose(alone, together[event], atol=1e-6)


def test_in_a_class_of_thirty_a_prediction_sees_what_a_plain_loop_picks():
    users, times, items = random_log(n_users=30, each=40, moments=900)
    sequences = one_circle(users, times, np.arange(len(items)))  # an event's item is its row
    seen = sequences.context(sequences.just_before(np.arange(len(items)))).items
    by_time = sorted(range(len(items)), key=lambda row: times[row])
    for event in range(0, len(items), 7):
        theirs = [row for row in range(event) if users[row] == users[event]][-USER_EVENTS:]
        circles = [row for row in by_time if times[row] < times[event]][-CIRCLE_EVENTS:]
        peers = [row for row in circles if users[row] != users[event]]
        assert seen[event][seen[event] != NO_EVENT].tolist() == theirs[::-1] + peers[::-1]


def test_the_session_start_reaches_the_prediction(network):
    sequences = one_circle(*random_log())
    tokens = replace(sequences.tokens, session_lengths=np.ones(len(sequences.tokens), int))
    other = Sequences(tokens, sequences.circles)
    assert np.abs(predictions(network, other) - predictions(network, sequences)).max() > 1e-3


@pytest.mark.parametrize("step", [1, 2, 63])
@pytest.mark.parametrize(("size", "usual"), [(4, 0), (5, 5), (96, 48), (3_000, CIRCLE_SIZE)])
def test_circles_are_even_and_mix_no_groups_however_keys_are_spaced(size, usual, step):
    keys = step * np.arange(2 * size + 9)
    circles = circles_of(keys, {step * place: place // size for place in range(2 * size)})
    assert (circles[2 * size :] == ALONE).all()
    sizes = np.unique_counts(circles[circles != ALONE]).counts
    assert usual / 3 <= sizes.min(initial=usual) <= sizes.max(initial=0) <= 1.7 * usual
    assert set(circles[:size]) & set(circles[size:]) <= {ALONE}

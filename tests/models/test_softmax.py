import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from app.models.softmax import Choices, Prior, fit_weights


def test_newton_finds_what_a_general_optimiser_does():
    rng = np.random.default_rng(0)
    features, contexts = rng.normal(size=(400, 6, 3)), rng.normal(size=(400, 2))
    offsets, truth = rng.normal(size=(400, 6)), rng.normal(size=(2, 3))
    prior = Prior(np.ones((2, 3)), np.array([[1.0], [30.0]]))

    def logits(weights):
        return np.einsum("qc,cf,qif->qi", contexts, weights.reshape(2, 3), features) + offsets

    chosen = np.arange(400), (logits(truth) + rng.gumbel(size=(400, 6))).argmax(axis=1)

    def loss(weights):
        penalty = (prior.precision * (weights.reshape(2, 3) - 1) ** 2).sum() / 2
        return (logsumexp(logits(weights), axis=1) - logits(weights)[chosen]).sum() + penalty

    found = fit_weights([Choices(features, features[chosen], offsets, contexts)], prior)
    np.testing.assert_allclose(found.ravel(), minimize(loss, np.zeros(6)).x, atol=0.02)

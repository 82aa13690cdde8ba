"""Runs the transformer for one user at one moment."""

import numpy as np
import torch

from app.arrays import Floats, Ints
from app.models.transformer.model import Trained
from app.models.transformer.network import GroupTransformer, Moments, make_batch
from app.models.transformer.tokens import Tokens

LATEST = np.iinfo(np.int64).max


def words_of(items: Ints, vocabulary: Ints) -> Ints:
    places = np.searchsorted(vocabulary, items).clip(max=len(vocabulary) - 1)
    return np.where(vocabulary[places] == items, places + 1, 0)


def blend(quick: Floats, transformer: Floats, share: float) -> Floats:
    """Log-probabilities, from the quick model's and the transformer's plain probabilities."""
    return np.log((1 - share) * np.exp(quick) + share * transformer + 1e-30)


class Predictor:
    def __init__(self, network: GroupTransformer, vocabulary: Ints) -> None:
        self._network, self._vocabulary = network.cpu().eval(), vocabulary

    @staticmethod
    def of(trained: Trained) -> "Predictor":
        network = GroupTransformer(len(trained.vocabulary) + 1)
        torch.nn.utils.vector_to_parameters(torch.tensor(trained.weights), network.parameters())
        return Predictor(network, trained.vocabulary)

    def blended(self, context: Tokens, user: int, quick: Floats, share: float) -> Floats:
        return blend(quick, self.chances(context, user, quick), share)

    def chances(self, context: Tokens, user: int, quick: Floats) -> Floats:
        """Each item's probability of being the user's next, after these events in time order."""
        place = context.places[context.users == user].max(initial=-1) + 1
        query = Moments(*(torch.tensor([[value]]) for value in (user, place, LATEST)))
        batch = make_batch(
            context, np.arange(len(context))[None], query, words_of(context.items, self._vocabulary)
        )
        with torch.inference_mode():
            states, pointers = self._network(batch)
            logits = torch.cat(
                [self._network.word_logits(states[0, 0], slice(1, None)), pointers[0, 0]]
            )
            by_word, by_event = np.split(logits.softmax(0).numpy(), [len(self._vocabulary)])

        # The vocabulary goes stale between trainings. The quick model, which is rebuilt often,
        # says how much of what people open still lies in it, and is handed the rest.
        fresh = np.exp(quick)
        still_current = min(fresh[self._vocabulary].sum(), 1)
        chances = fresh * (by_word.sum() * (1 - still_current))
        chances[self._vocabulary] += by_word * still_current
        known = context.items < len(quick)
        np.add.at(chances, context.items[known], by_event[known])
        return chances

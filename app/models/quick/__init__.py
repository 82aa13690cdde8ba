"""The quick model: what a user opens next, from counts and a few dozen fitted weights."""

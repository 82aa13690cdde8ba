"""Scores the models on a held-out part of a log."""

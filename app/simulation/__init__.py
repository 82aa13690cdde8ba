"""Synthetic users with known tastes."""

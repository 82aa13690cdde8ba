"""Scores, filters and orders items."""

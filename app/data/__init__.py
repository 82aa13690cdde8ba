"""Cuts a log into visits."""

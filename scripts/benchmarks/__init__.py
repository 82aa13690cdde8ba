"""The parts of scripts/benchmark.py, and helpers that the tests share with it."""

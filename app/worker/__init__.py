"""The background jobs: when each runs, and in what steps."""

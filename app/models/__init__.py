"""From a log to every model: the steps that the worker and `evaluate` share."""

"""Failures that are the operator's to fix, as opposed to bugs."""


class OperatorError(Exception):
    """Shown as a plain message, without a traceback."""

"""Failures that are the operator's to fix, as opposed to bugs."""

INTERRUPTED = 130  # the exit code after Ctrl-C


class OperatorError(Exception):
    """Shown as a plain message, without a traceback."""

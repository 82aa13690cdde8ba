"""Reads a file of users to make lists for."""

from pathlib import Path

from app.errors import OperatorError
from app.files.checking import Checker, Spelling
from app.files.columns import COLUMNS
from app.files.matching import Matcher
from app.files.sources import Reading, Source


def read_user_ids(path: Path) -> list[str]:
    """From a `user_id` column, in any format that import reads, or else one id a line."""
    matcher = Matcher("users", {field: [] for field in COLUMNS["users"] if field != "user_id"})

    def reject(line: int, problem: str) -> None:
        raise OperatorError(f"line {line}: {problem}")

    try:
        reading = Reading(matcher)
        try:
            next(Source(path, reading).rows(), None)
        except OperatorError:  # it has no header
            reading = Reading(matcher, header=["user_id"])
        batches = Checker(path, reading, Spelling(ids="keep"), 0, {}).batches(reject)
        return list(dict.fromkeys(row["user_id"] for batch in batches for row in batch))
    except (OperatorError, OSError) as error:
        raise OperatorError(f"--users {path}: {error}") from None

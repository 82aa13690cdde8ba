"""What a generation must pass before it replaces the one being served."""

import numpy as np

from app.errors import OperatorError
from app.models.interface import Models
from app.worker.isolation import describe_failures

# A few odd logs must not hold everyone else back. More than this points to the generation itself.
MOST_FAILED_SHARE = 0.1


class NotPublished(OperatorError):
    def __init__(self, cause: str | None) -> None:
        super().__init__(f"the new generation was not published, because {cause}")


def check_generation(models: Models, n_users: int, failures: dict[int, str]) -> None:
    """`n_users` is of those who had anything to fit. One may always fail, unless they are all."""
    if failures and (
        len(failures) == n_users or len(failures) > max(MOST_FAILED_SHARE * n_users, 1)
    ):
        raise NotPublished(describe_failures(failures))
    for model in models:
        for name, array in model.arrays().items():
            if array.dtype.kind == "f" and np.isnan(array).any():
                raise NotPublished(f"{model.NAME}{name} is not a number")

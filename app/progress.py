"""Progress bars, on a terminal only: in a log each step would be a line."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(
    label: str, steps: Iterable[Any] | None = None, quiet: bool = False, **options: Any
) -> Any:
    return tqdm(steps, label, leave=False, disable=quiet or None, **options)

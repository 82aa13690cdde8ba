"""Times repeated calls."""

import time
from collections.abc import Callable

import numpy as np


def median_ms(work: Callable[[int], object], repeats: int) -> float:
    """`work` is given the number of the call."""
    waits = []
    for number in range(repeats):
        started = time.perf_counter()
        work(number)
        waits.append(time.perf_counter() - started)
    return 1000 * float(np.median(waits))

"""How glibc's allocator treats the memory that a refit frees."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as in malloc.h
_IS_GLIBC = platform.libc_ver()[0] == "glibc"


def release_memory() -> None:
    """Or a refit's peak would be kept for good."""
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


@cache
def reuse_memory() -> None:
    """Dask has its workers give back each freed array at once, which can double a fit's time."""
    if _IS_GLIBC:
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 64 * 2**20)

"""Hands freed memory back to the system. glibc would keep a refit's peak for good."""

import ctypes
import platform


def release_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

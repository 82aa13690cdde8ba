"""Where and how torch runs."""

import ctypes
import os
import platform
from functools import cache
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from app.errors import OperatorError

if TYPE_CHECKING:
    import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h


def choose_device(setting: str | None) -> "torch.device":
    """Call it on each thread that fits."""
    import torch

    tune_process()
    device = torch.device(setting or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise OperatorError(f"SYSTEM2_DEVICE is {setting}, but torch finds no such CUDA device")
    torch.set_num_threads(1)
    # Decayed excitation is full of denormal numbers, and many CPUs are slow on them.
    torch.set_flush_denormal(True)
    return device


def check_device(setting: str | None) -> None:
    """Fail now if a named GPU is missing, without loading torch where none is named."""
    if setting not in (None, "cpu"):
        choose_device(setting)


@cache
def tune_process() -> None:
    # A fit is many small operations, so threads do better with a shard each.
    threadpool_limits(1)
    # It frees and asks for the same arrays at every step. Taking them from the kernel each time,
    # as Dask's workers are set to, costs a third of its time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch's switch for huge pages
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 64 * 2**20)
        libc.mallopt(M_ARENA_MAX, 1)  # what one thread has freed, another can use

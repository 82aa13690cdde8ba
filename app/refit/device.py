"""Where and how torch runs."""

import os

import torch
from threadpoolctl import threadpool_limits

from app.errors import OperatorError


def choose_device(setting: str | None) -> torch.device:
    # Huge pages: otherwise a long history's fit spends half its time in page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    device = torch.device(setting or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise OperatorError(f"SYSTEM2_DEVICE is {setting}, but torch finds no such CUDA device")
    # The fit is many small operations, which more threads slow down on cores shared with the API.
    torch.set_num_threads(1)
    threadpool_limits(1)
    torch.set_flush_denormal(
        True
    )  # decayed excitation is full of them, and many CPUs are slow there
    return device

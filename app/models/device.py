"""Where and how torch runs."""

from functools import cache
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from app.errors import OperatorError

if TYPE_CHECKING:
    import torch


def choose_device(setting: str | None) -> "torch.device":
    """Call it on each thread that fits."""
    import torch

    use_one_blas_thread()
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
def use_one_blas_thread() -> None:
    """A fit or a list is many small operations, so threads do better with one of them each."""
    threadpool_limits(1)

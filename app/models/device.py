"""Where and how torch runs."""

import logging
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
    if device.type == "cuda" and (fault := _fault_of(device)):
        if setting:
            raise OperatorError(f"SYSTEM2_DEVICE is {setting}, but torch cannot use it: {fault}")
        device = torch.device("cpu")
    torch.set_num_threads(1)
    # Decayed excitation is full of denormal numbers, and many CPUs are slow on them.
    torch.set_flush_denormal(True)
    return device


@cache
def _fault_of(device: "torch.device") -> str | None:
    """torch also reports GPUs that its build has no kernels for."""
    import torch

    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except RuntimeError as error:
        fault = str(error).partition("\n")[0]
        logging.getLogger(__name__).warning("torch cannot use %s: %s", device, fault)
        return fault
    return None


def check_device(setting: str | None) -> None:
    """Fail now if a named GPU is missing, without loading torch where none is named."""
    if setting not in (None, "cpu"):
        choose_device(setting)


@cache
def use_one_blas_thread() -> None:
    """A fit or a list is many small operations, so threads do better with one of them each."""
    threadpool_limits(1)

"""Memory of a running service."""

from pathlib import Path

import psutil


def peak_megabytes(pid: int) -> list[float]:
    """The highest resident size that a process and each of its descendants has reached (Linux)."""
    family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    statuses = (Path(f"/proc/{member}/status").read_text() for member in family)
    return [int(status.split("VmHWM:")[1].split()[0]) / 1024 for status in statuses]
